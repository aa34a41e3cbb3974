"""DATA is parsed again exactly when something in it has changed."""

from unittest.mock import patch

import pytest

import emocache
from emocache import readers
from emocache.engine.job import preprocess
from emocache.engine.request import Request
from tests.builders import contents, make_photo, person, write_table


def ingest(data, store, **options):
    """Whether DATA was parsed."""
    with patch.object(readers, "read", wraps=readers.read) as read:
        outcomes = preprocess(Request(data, store, **{"stages": ["ingest"]} | options))
    assert not any(outcome.error for outcome in outcomes.values())
    return read.called


def relabel(data, rows):
    write_table(data / "labels.csv", [rows[0] | {"labels": "Peace"}, *rows[1:]])


CHANGES = {
    "a label of the same length": relabel,
    "a replaced photo": lambda data, _: make_photo(data / "p001.png", 99),
    "a lost photo": lambda data, _: (data / "p001.png").unlink(),
    "a new row": lambda data, rows: write_table(data / "labels.csv", [*rows, person("p000.png", x1=5)]),
}


@pytest.mark.parametrize("file", ["", "labels.csv"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(data, store, rows, tmp_path, change, file):
    assert ingest(data / file, store)
    before = contents(store)
    assert not ingest(data / file, store) and not ingest(None, store)
    assert contents(store) == before
    CHANGES[change](data, rows)
    assert ingest(None, store)
    ingest(data / file, tmp_path / "fresh")
    assert before != contents(store) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("file", ["", "labels.csv"])
def test_an_absent_photo_is_found_under_another_spelling(data, store, rows, file):
    make_photo(data / "more/other.png", 98)
    write_table(data / "labels.csv", [*rows, person("more/late.png")])
    ingest(data / file, store)
    make_photo(data / "more/LATE.png", 99)
    ingest(data / file, store)
    assert emocache.open(store).table("images")["content"].notna().all()


def test_a_new_face_deep_in_class_folders_is_seen(tmp_path, store):
    folder = tmp_path / "faces/a/b/train"
    for seed, name in enumerate(["happy/1.png", "sad/1.png"]):
        make_photo(folder / name, seed)
    assert ingest(tmp_path / "faces", store, faces=True) and not ingest(None, store)
    make_photo(folder / "sad/2.png", 2)
    assert ingest(None, store) and len(emocache.open(store).table("people")) == 3


def test_pixels_in_a_table_are_read_only_for_rows_that_need_them(tmp_path, store):
    faces = [{"emotion": n, "pixels": f"{n} 9 99 200", "Usage": "Training"} for n in range(3)]
    table = write_table(tmp_path / "fer2013.csv", faces)
    assert ingest(table, store, faces=True) and not ingest(None, store)
    assert ingest(None, store, stages=["crops"]) and not ingest(None, store, stages=["crops"])
    assert len(emocache.open(store).array("face_pixels")) == 3
