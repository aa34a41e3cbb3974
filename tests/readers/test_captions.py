import json

import pytest

from emocache.errors import InputError
from emocache.readers.captions import read_captions
from tests.readers.builders import write

IDS = ["x/a.jpg", "x/b.jpg", "y/b.jpg", "z/c.jpg"]
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 7, "caption": "A dog, wet."}, {"image_id": 7, "caption": "Second."}],
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", json.dumps({"x/a.jpg": " A dog,\nwet. ", "z/c.jpg": None, "other.jpg": "No."})),
        ("c.json", "\ufeff" + json.dumps({"x\\A.JPG": ["A dog, wet.", "Second."], "c.jpg": []})),
        ("c.json", json.dumps([{"file_name": "/home/me/x/a.jpg", "Caption": "A dog, wet."}])),
        ("c.json", json.dumps(COCO)),
        ("c.csv", 'image,caption\na.jpg,"A dog, wet."\na.jpg,Second.\n'),
        ("c.tsv", "Filename\tCaption\n./x/a.jpg\tA dog, wet.\n"),
    ],
)
def test_every_shape(tmp_path, name, text):
    assert read_captions(write(tmp_path / name, text), IDS) == {"x/a.jpg": "A dog, wet."}


def test_a_doubtful_name_matches_nothing_and_a_whole_path_wins(tmp_path):
    captions = {"b.jpg": "either", "a.jpg": "name", "x/a.jpg": "path", "w/c.jpg": "another folder"}
    assert read_captions(write(tmp_path / "c.json", json.dumps(captions)), IDS) == {"x/a.jpg": "path"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{"q.jpg": "A dog."}', r"'q\.jpg'.*'x/a\.jpg'"),
        ("c.json", "{}", "no captions"),
        ("c.json", '{"a.jpg": ', "as JSON"),
        ("c.json", '{"a.jpg": 3}', "3 is not text"),
        ("c.json", '[{"image": "a.jpg"}]', "no caption"),
        ("c.csv", "image,words\na.jpg,dog\n", "no column named caption"),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_captions(write(tmp_path / name, text), IDS)


@pytest.mark.parametrize("name", ["c.json", "c.csv"])
def test_a_missing_file(tmp_path, name):
    with pytest.raises(InputError, match="No such file"):
        read_captions(tmp_path / name, IDS)
