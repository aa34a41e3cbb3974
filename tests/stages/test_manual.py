"""The manual's examples run as written."""

import re
import shutil
from pathlib import Path

import emocache
from emocache.engine.job import preprocess
from emocache.engine.request import Request

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_reading_tables(demo, tmp_path, monkeypatch, needs_dgl):
    shutil.copytree(demo, tmp_path / "emocache-store")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples("tables.md"):
        exec(example, names)
    assert (names["depth"] == names["store"].array("depth")[0]).all() and len(names["people"]) == 2


def test_a_stage_of_your_own(demo, tmp_path):
    store, file = shutil.copytree(demo, tmp_path / "store"), tmp_path / "brightness.py"
    file.write_text(examples("commands.md")[0])
    preprocess(
        Request(store=store, stage_files=[file], stages=["brightness"], settings=["brightness.gamma=2.2"])
    )
    assert emocache.open(store).table("brightness")["brightness"].between(0.01, 0.5).sum() == 3
