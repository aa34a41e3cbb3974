"""A run's folder: naming it, holding it while it trains, and reading it afterwards."""

import errno
import itertools
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from emocache.api import Store
from emocache.engine.request import DEFAULT_STORE
from emocache.engine.settings import unknown
from emocache.errors import DamageError, EmocacheError, InputError
from emocache.models.pretrained.runtime import resolve_device
from emocache.store.files import encode_table, write_atomic
from emocache.store.manifest import read_manifest
from emocache.train.checkpoint import read_tensors, set_weights
from emocache.train.loop import Trained
from emocache.train.people import Task
from emocache.train.recipes import make_recipe

WEIGHTS = "weights.safetensors"
UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)
_LOCK = ".emocache-run"


def write_parquet(path: Path, table: pa.Table) -> None:
    write_atomic(path, encode_table(table))


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def finished(self) -> bool:
        """The metrics are written last."""
        return self.has("metrics")

    def has(self, part: str) -> bool:
        return (self.folder / f"{part}.json").exists()

    def read(self, part: str) -> Any:
        """One of settings, lineage, task, thresholds, history and metrics."""
        path = self.folder / f"{part}.json"
        try:
            return json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError) as error:
            raise DamageError(
                f"{path} cannot be read ({error}). Train the run again with --overwrite."
            ) from error

    def write(self, part: str, value: Any) -> None:
        write_atomic(self.folder / f"{part}.json", json.dumps(value, indent=1, allow_nan=False).encode())

    def generation(self, root: str | Path) -> Store:
        """The store at `root` as it was when training began."""
        return Store(root, read_manifest(self.folder / "generation.json"))

    def load(self, recipe_file: str | Path | None = None, device: str = "auto") -> Trained:
        """The trained model. A user's own recipe needs its file again: a run never loads code."""
        asked, task = self.read("settings"), Task(**self.read("task"))
        recipe = make_recipe(asked["recipe"], asked["settings"], recipe_file)
        model, device = recipe.model(task), resolve_device(device)
        try:
            set_weights(model, read_tensors(self.folder / WEIGHTS)[0])
        except RuntimeError as error:
            raise InputError(
                f"The recipe {recipe.name} has changed since {self.name} was trained. {error}"
            ) from error
        thresholds = self.read("thresholds")
        return Trained(
            recipe, model.to(device), task, np.array([thresholds[own] for own in task.labels]), device
        )

    def is_unfinished(self, asked: dict[str, Any]) -> bool:
        """Whether it was begun as `asked` and has work to go on from."""
        return not self.finished and any(self.checkpoints.glob("[!.]*")) and self.read("settings") == asked

    def clear(self) -> None:
        """The metrics go first and the settings stay, so a kill leaves an unfinished run."""
        (self.folder / "metrics.json").unlink(missing_ok=True)
        if self.checkpoints.exists():
            shutil.rmtree(self.checkpoints)
        for path in self.folder.glob("predictions-*.parquet"):
            path.unlink()


def runs_folder(store: str | Path, runs: str | Path | None) -> Path:
    return (Path(runs) if runs else Path(store) / "runs").expanduser().absolute()


def _named(folder: Path, name: str) -> Run:
    if not re.fullmatch(r"\w[\w.+=,@ -]{0,99}", name):
        raise InputError(
            f"{name!r} cannot name a run. Use up to 100 letters, digits, dots and dashes, starting with a "
            "letter or digit. To keep runs in another folder, use --runs DIR."
        )
    return Run(folder / name)


def open_run(name: str, store: str | Path = DEFAULT_STORE, runs: str | Path | None = None) -> Run:
    """A finished run, from the store's `runs` folder or from `runs`."""
    folder = runs_folder(store, runs)
    run = _named(folder, name)
    if not run.has("settings"):
        names = sorted(path.parent.name for path in folder.glob("*/metrics.json"))
        raise unknown(f"run in {folder} named", name, names)
    if not run.finished:
        raise InputError(
            f"{run.folder} has not finished. Run its `emocache train` command again to resume it."
        )
    return run


def _lock(run: Run) -> FileLock | None:
    """None if another process holds the run."""
    lock = FileLock(run.folder / _LOCK)
    try:
        run.folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        return None
    except OSError as error:
        if error.errno not in UNWRITABLE:
            raise
        raise InputError(f"{run.folder} cannot be written. Keep runs elsewhere with --runs DIR.") from error
    return lock


def _refusal(run: Run, asked: dict[str, Any], overwrite: bool) -> str | None:
    """Why training into `run` would lose something."""
    names = {path.name for path in run.folder.glob("*")}
    if run.folder.is_file() or (names and names.isdisjoint([_LOCK, "generation.json"])):
        return f"{run.folder} exists and is not a run. Choose another --name."
    if overwrite or run.is_unfinished(asked):
        return None
    if run.finished:
        return f"{run.folder} is a finished run. Choose another --name, or add --overwrite."
    if any(run.checkpoints.glob("[!.]*")):
        return (
            f"{run.folder} is an unfinished run with other settings: see its settings.json. Repeat those to "
            "resume it, choose another --name, or add --overwrite."
        )
    return None


@contextmanager
def claim(folder: Path, name: str | None, asked: dict[str, Any], overwrite: bool) -> Iterator[Run]:
    """Hold a run for training. With no name, the first of RECIPE, RECIPE-2... that is free or can resume."""
    if overwrite and name is None:
        raise InputError("--overwrite needs the --name of the run to replace.")
    for count in itertools.count(1):
        made_up = asked["recipe"] + (f"-{count}" if count > 1 else "")
        run = _named(folder, made_up if name is None else name)
        refusal = _refusal(run, asked, overwrite)
        if not refusal and (lock := _lock(run)):
            try:
                # Another process may have finished the run between the look and the lock.
                if not (refusal := _refusal(run, asked, overwrite)):
                    yield run
                    return
            finally:
                lock.release()
        if name is not None:
            raise (
                InputError(refusal)
                if refusal
                else EmocacheError(f"Another process is training {run.folder}.")
            )
