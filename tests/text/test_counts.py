import numpy as np
import pytest

from emocache.errors import InputError
from emocache.text import counts

LABELS = ["joy", "awe", "fear"]
WORDS = {"a": ["ride", "horse", "beach", "horse"], "b": ["ride", "horse"], "test": ["ride", "bus", "town"]}
PEOPLE = [("a", ["joy", "awe"]), ("a", ["joy"]), ("a", []), ("b", ["fear"]), ("b", None), ("gone", ["awe"])]


def rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def test_label_matrices_match_a_worked_example():
    people = [["joy", "awe"], *[["joy"]] * 4, ["fear"], []]
    table = counts.label_cooccurrence(LABELS, people, np.array([[2, 0], [1, 0], [0, 3]]))
    assert rows(table.select(["label", "other"])) == [(label, other) for label in LABELS for other in LABELS]
    assert table["count"].to_pylist() == [5, 1, 0, 1, 1, 0, 0, 0, 1]
    assert table["probability"].to_pylist() == [1, 0.2, 0, 1, 1, 0, 0, 0, 1]
    # 0.2 is kept. Both columns sum to 2 and both rows then to 1.5.
    assert table["adjacency"].to_pylist() == pytest.approx([1, 1 / 3, 0, 1 / 3, 1, 0, 0, 0, 1], abs=1e-6)
    same, apart = 4 / 20**0.5, -5 / 20**0.5
    expected = [same, same, apart, same, same, apart, apart, apart, same]
    assert table["similarity"].to_pylist() == pytest.approx(expected)


def test_adjacency_divides_by_columns_and_is_directed():
    targets = np.array([[1, 1, 0], [1, 0, 1], *[[1, 0, 0]] * 8], bool)
    weight = (1 / 3) / (4 / 3) ** 0.5
    expected = [[1, 0, 0], [weight, 1, 0], [weight, 0, 1]]
    np.testing.assert_allclose(counts.label_adjacency(targets), expected, atol=1e-6)
    assert counts.label_adjacency(targets, threshold=0.1)[0, 1] > 0


def test_a_label_that_nobody_has_links_to_nothing():
    assert counts.label_adjacency(np.array([[1, 0]]), threshold=0)[1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("labels", "people"), [([], []), ([], [[]]), (["joy"], [["joy"]]), (LABELS, []), (LABELS, [None])]
)
@pytest.mark.parametrize("value", [0, 0.1])
def test_label_matrices_are_finite_with_nothing_to_count(labels, people, value):
    table = counts.label_cooccurrence(labels, people, np.full((len(labels), 7), value))
    assert table.schema == counts.LABEL_COOCCURRENCE
    assert table["adjacency"].to_pylist() == np.eye(len(labels)).ravel().tolist()
    assert table["similarity"].to_pylist() == [0] * len(labels) ** 2
    assert np.isfinite(table["probability"]).all()


def test_each_use_of_a_word_counts_each_persons_labels():
    assert rows(counts.word_emotion(WORDS, PEOPLE, LABELS)) == [
        ("beach", "awe", 1),
        ("beach", "joy", 2),
        ("horse", "awe", 2),
        ("horse", "fear", 1),
        ("horse", "joy", 4),
        ("ride", "awe", 1),
        ("ride", "fear", 1),
        ("ride", "joy", 2),
    ]


def test_words_pair_forwards_in_complete_windows_once_a_person():
    assert rows(counts.word_word(WORDS, PEOPLE)) == [
        ("horse", "beach", 3),
        ("horse", "horse", 3),
        ("ride", "beach", 3),
        ("ride", "horse", 3),
    ]
    assert rows(counts.word_word(WORDS, PEOPLE, window=2)) == [
        ("beach", "horse", 3),
        ("horse", "beach", 3),
        ("ride", "horse", 5),
    ]


@pytest.mark.parametrize(("words", "people"), [({}, []), ({}, PEOPLE), (WORDS, []), ({"a": []}, PEOPLE)])
def test_word_tables_are_empty_with_nothing_to_count(words, people):
    assert counts.word_emotion(words, people, LABELS) == counts.WORD_EMOTION.empty_table()
    assert counts.word_word(words, people) == counts.WORD_WORD.empty_table()


def test_no_labels_give_no_word_emotion_rows():
    assert counts.word_emotion(WORDS, [("a", [])], []) == counts.WORD_EMOTION.empty_table()


def test_wrong_use_is_named():
    with pytest.raises(InputError, match="'awe'"):
        counts.word_emotion(WORDS, PEOPLE, ["joy"])
    with pytest.raises(InputError, match="window of 1"):
        counts.word_word(WORDS, PEOPLE, window=1)
