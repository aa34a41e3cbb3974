"""A store and a run written by a release open whole in every later one. Never rebuild these archives."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from emocache.store.verify import verify
from emocache.train import evaluate
from tests.builders import computed, contents, run_toy


@pytest.mark.parametrize("archive", ["format-1.zip"])
def test_it_is_read_scored_and_resumed(archive, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(archive), tmp_path)
    store, expected = tmp_path / "store", json.loads((tmp_path / "expected.json").read_bytes())
    assert contents(store) == expected["tables"] and verify(store)[1] == {}

    assert evaluate("probe", store, predictions=tmp_path / "new.parquet")["map"] == pytest.approx(
        expected["map"]
    )
    old = pd.read_parquet(store / "runs/probe/predictions-test.parquet")
    assert pd.read_parquet(tmp_path / "new.parquet")["score_Fear"].tolist() == pytest.approx(
        old["score_Fear"].tolist(), abs=1e-5
    )

    assert computed(run_toy(tmp_path / "data", store, stage_files=[tmp_path / "stages.py"])) == {}
    assert contents(store) == expected["tables"]
