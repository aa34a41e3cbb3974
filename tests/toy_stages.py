"""Cheap stages of every kind, written as a user would. They note each row that they compute."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from emocache.stages import CorpusStage, RowStage, Settings


def note(*what):
    if log := os.environ.get("TOY_LOG"):
        with Path(log).open("a") as file:
            print(*what, file=file)


def misbehave(photo):
    """Photos of certain widths are slow, fail, fill the memory or kill the process, if asked to."""
    time.sleep(float(os.environ.get("TOY_SLEEP", 0)))
    trouble = os.environ.get(f"TOY_WIDTH_{photo.width}")
    if trouble == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if trouble:
        raise {"value": ValueError, "memory": MemoryError}[trouble]("asked for")


class Tint(RowStage):
    name = "tint"
    reads = ["pixels"]
    arrays = ["tint"]
    batch_size = 2
    seconds = 5

    class Settings(Settings):
        gain: float = 1

    def compute(self, batch):
        results = []
        for row in batch:
            misbehave(row["pixels"])
            results.append({"tint": np.asarray(row["pixels"]).mean((0, 1), np.float32) * self.settings.gain})
        for result in results:
            note("tint", self.settings.gain, result["tint"])
        return results


class Patch(RowStage):
    name = "patch"
    unit = "person"
    reads = ["pixels", "box", "boxes"]
    columns = {"mean": pa.float64(), "company": pa.int32()}
    arrays = ["corner"]
    batch_size = 3
    seconds = 3

    def compute(self, batch):
        results = []
        for row in batch:
            pixels = np.asarray(row["pixels"].crop(row["box"]))
            note("patch", np.asarray(row["pixels"]).mean((0, 1)), row["box"], row["boxes"])
            result = {"mean": pixels.mean(), "company": len(row["boxes"]) - 1, "corner": pixels[:2, :2]}
            results.append(None if pixels.shape[1] < 5 else result)
        return results


class Name(RowStage):
    name = "name"
    reads = ["tint"]
    columns = {"names": pa.list_(pa.string())}

    def compute(self, batch):
        for row in batch:
            note("name", row["tint"])
        return [{"names": [f"n{int(value) % 7}" for value in row["tint"]]} for row in batch]


class Letters(RowStage):
    name = "letters"
    unit = "word"
    words = ["name.names"]
    reads = ["word"]
    columns = {"reversed": pa.string()}

    def compute(self, batch):
        for row in batch:
            note("letters", row["word"])
        return [{"reversed": row["word"][::-1]} for row in batch]


class Tally(CorpusStage):
    name = "tally"
    reads = ["people.labels", "tint"]
    tables = ["tally"]

    def fit(self, tables):
        counts = Counter(label for labels in tables["people"]["labels"].to_pylist() for label in labels)
        total = float(np.sum(tables["tint"]["values"].to_pylist()))
        return {
            "tally": pa.Table.from_pylist(
                [{"label": k, "count": v, "total": total} for k, v in sorted(counts.items())]
            )
        }
