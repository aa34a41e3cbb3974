import json

import pytest

from emocache.errors import WeightsError
from emocache.text.words import COMMON_NOUNS, Lemmatiser


@pytest.fixture(scope="module")
def lookup():
    return Lemmatiser("lookup")


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A man riding a horse on the Beach.", "ride horse beach"),
        ("Two men, three women, boys, girls and people with a person and children", "person child"),
        ("The woman’s T-shirt/hat won't fit;\n3 dogs don't.Second", "shirt hat fit dog"),
        ("a dog chasing a dog", "dog chase dog"),
        ("she takes pictures", "picture"),
        ("a stove on the ground of a building", "stove ground building"),
        ("singing, swinging and putting cookies in a café", "sing swing cookie café"),
        ("There is a man.", ""),
        (" ... ", ""),
        ("", ""),
    ],
)
def test_valid_words(lookup, caption, expected):
    assert lookup.valid_words([caption]) == [expected.split()]


def test_each_caption_keeps_its_place(lookup):
    assert lookup.valid_words(["cats", "", "dogs"]) == [["cat"], [], ["dog"]]
    assert lookup.valid_words([]) == []


def test_a_missing_pipeline_says_how_to_install_it():
    from spacy.util import is_package

    if is_package("en_core_web_sm"):
        pytest.skip("en_core_web_sm is installed")
    with pytest.raises(WeightsError, match="spacy download en_core_web_sm"):
        Lemmatiser("en_core_web_sm")


def test_the_trained_pipeline_reads_words_in_context():
    pytest.importorskip("en_core_web_sm")
    captions = ["Two men are building a boat.", "Women near a tall building.", ""]
    expected = [["build", "boat"], ["near", "tall", "building"], []]
    assert Lemmatiser("en_core_web_sm").valid_words(captions) == expected


def test_real_captions_keep_their_content(lookup, research_data):
    captions = json.loads((research_data / "emotic-labels" / "captions.json").read_text())
    words = lookup.valid_words(list(captions.values()))
    found = {word for caption in words for word in caption}
    assert all(words)
    assert {"stove", "swing", "tooth", "ski"} <= found
    assert not found & {"stave", "swinge", *COMMON_NOUNS}
