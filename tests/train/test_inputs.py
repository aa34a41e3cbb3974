"""Inputs that are unfinished, or no longer what a run was trained on."""

import numpy as np
import pytest

import emocache
from emocache.engine.job import preprocess
from emocache.engine.request import Request
from emocache.errors import InputError
from emocache.train import evaluate, train
from tests.builders import write_table
from tests.train.builders import STAGES


def fusion(store, name="run"):
    return train("fusion", store, name=name, settings=["arrays=colours,corner"], device="cpu")


def import_pose(store, file, width, seed=0):
    ids = emocache.open(store).table("people")["person_id"].tolist()
    np.savez(file, person_id=ids, values=np.random.default_rng(seed).normal(size=(len(ids), width)))
    preprocess(Request(store=store, settings=[f"arrays.files={file}"], stages=["arrays"]))


def test_an_optional_array_that_is_half_computed_is_not_taken_for_absent(store, data, rows, tmp_path):
    table = write_table(data / "labels.csv", [row | {"x1": at % 2} for at, row in enumerate(rows)])
    other = tmp_path / "other"
    preprocess(Request(table, other, stages=["colours", "corner"], stage_files=[STAGES], limit=40))
    assert fusion(other, "sample")["people"]["train"] == 24

    preprocess(Request(table, other, stages=["colours"], stage_files=[STAGES]))
    with pytest.raises(InputError, match=r"not finished corner: 66 rows.*--stages corner"):
        fusion(other)
    with pytest.raises(InputError, match="not finished corner"):
        evaluate("sample", other, split="val")

    preprocess(Request(table, other, stages=["corner"], stage_files=[STAGES]))
    assert fusion(other)["people"]["train"] == 90


def test_an_edited_file_is_noted_and_one_of_another_shape_refused(store, tmp_path):
    def notes():
        return " ".join(evaluate("run", store, split="val", resamples=0)["notes"])

    import_pose(store, tmp_path / "pose.npz", 4)
    train("linear", store, name="run", settings=["arrays=pose"], device="cpu")
    assert "changed" not in notes()
    import_pose(store, tmp_path / "pose.npz", 4, seed=1)
    assert "pose_file changed after run was trained" in notes()
    import_pose(store, tmp_path / "pose.npz", 8)
    with pytest.raises(InputError, match=r"pose have the shape \[8\].*trained on \[4\]"):
        notes()
