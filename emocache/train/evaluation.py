"""One call of `evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emocache.api import Store
from emocache.engine.request import DEFAULT_STORE
from emocache.engine.settings import unknown
from emocache.errors import DamageError, InputError
from emocache.store.files import digest_values
from emocache.train.bootstrap import Bootstrap
from emocache.train.lineage import edited_files, own_inputs, require_lineage
from emocache.train.loop import Trained
from emocache.train.metrics import Definition
from emocache.train.people import People
from emocache.train.predictions import Predictions
from emocache.train.runs import UNWRITABLE, Run, open_run, write_parquet

MOST_VALUES = 100
"""Of a column that scores are broken down by."""


@dataclass(frozen=True)
class Scored:
    run: Run
    trained: Trained
    people: People
    predicted: Predictions
    changed: str | None
    """A note, if the run reads the generation that it recorded."""


def _score(run: Run, trained: Trained, split: str, home: Store, other: Store | None) -> Scored:
    if other:
        require_lineage(run, other)
    store, changed = (other, None) if other else own_inputs(run, home)
    labels = trained.task.labels
    if labels and store.labels and set(labels).isdisjoint(store.labels):
        raise InputError(
            f"{run.name} and {store.root} have no label in common. The run has {', '.join(labels)}; the "
            f"store has {', '.join(store.labels)}."
        )
    people = trained.recipe.people(store, split, labels).annotated()
    if not len(people):
        counts = ", ".join(f"{count:,} {name}" for name, count in store.manifest.ingest["people"].items())
        raise InputError(
            f"{store.root} has no {split} people with both an annotation and the inputs of {run.name}. Its "
            f"people: {counts}. Choose another --split, or see `emocache status`."
        )
    return Scored(run, trained, people, trained.predict(people), changed)


def _input_notes(scored: Scored, home: Store) -> list[str]:
    if scored.changed:
        return [scored.changed]
    edited = edited_files(scored.run, home) if scored.people.store is home else []
    return [
        f"The file behind {name} changed after {scored.run.name} was trained, and its new contents are used."
        for name in edited
    ]


def _notes(scored: Scored, split: str, home: Store) -> list[str]:
    people = scored.people
    notes = [*scored.trained.recipe.remarks, *_input_notes(scored, home)]
    try:
        if seen := people.sharing_pictures(scored.run.generation(home.root)).sum():
            notes.append(f"{seen:,} of the people scored are in a picture of the run's training split.")
    except DamageError:
        notes.append("The store lacks the run's training people, so overlap with them was not checked.")
    if split == "val" and people.store.root == home.root:
        notes.append("Thresholds and early stopping were chosen on this split.")
    if absent := [
        name for name, own in zip(people.labels, people.targets["labels"].T, strict=True) if not own.any()
    ]:
        notes.append(f"Labels with no positives here are left out of mAP and F1: {', '.join(absent)}.")
    if unknown_labels := set(pc.list_flatten(people.table["labels"]).to_pylist()).difference(people.labels):
        notes.append(
            f"Labels that the run does not know are not scored: {', '.join(sorted(unknown_labels))}."
        )
    return notes


def _by(column: str, scored: Scored, bootstrap: Bootstrap) -> dict[str, Any]:
    table = scored.people.table
    columns = [field.name for field in table.schema if not pa.types.is_list(field.type)]
    if column not in columns:
        raise unknown("column of people named", column, columns)
    values = table[column].cast(pa.string()).fill_null("(none)").to_numpy()
    if len(names := np.unique(values)) > MOST_VALUES:
        raise InputError(
            f"--by {column} has {len(names):,} values. Choose a column with up to {MOST_VALUES}."
        )
    return {
        name: bootstrap.scores(scored.people.take(values == name), scored.predicted.take(values == name))
        for name in names
    }


def _against(ours: Scored, theirs: Scored, bootstrap: Bootstrap) -> dict[str, Any]:
    """On the people whom both runs score, with the annotations that the first one sees."""
    names = f"{ours.run.name} and {theirs.run.name}"
    if ours.people.labels != theirs.people.labels:
        raise InputError(f"{names} were trained on different labels, so they cannot be compared.")
    ids = (own.people.table["person_id"].to_numpy() for own in (ours, theirs))
    _, first, second = np.intersect1d(*ids, return_indices=True)
    if not len(first):
        raise InputError(f"{names} score none of the same people, so they cannot be compared.")
    scores = bootstrap.compare(
        ours.people.take(first), ours.predicted.take(first), theirs.predicted.take(second)
    )
    return {"run": theirs.run.name, "scored": len(first), **scores}


def _save(scored: Scored, split: str, other: Store | None, path: str | Path | None) -> Path | None:
    """None if no path was asked for and the run's folder is read-only."""
    where = f"-on-{other.root.name}-{digest_values(str(other.root))[:6]}" if other else ""
    file = Path(path).absolute() if path else scored.run.folder / f"predictions-{split}{where}.parquet"
    try:
        write_parquet(file, scored.predicted.table(scored.people))
    except OSError as error:
        if path or error.errno not in UNWRITABLE:
            raise
        return None
    return file


def evaluate(
    run: str,
    store: str | Path = DEFAULT_STORE,
    *,
    split: str = "test",
    on: str | Path | None = None,
    by: str | None = None,
    against: str | None = None,
    ap: Definition = "scikit-learn",
    resamples: int = 1000,
    predictions: str | Path | None = None,
    device: str = "auto",
    runs: str | Path | None = None,
    recipe_file: str | Path | None = None,
) -> dict[str, Any]:
    """Score a run, as `emocache evaluate` does. Returns what `--json` prints."""
    if resamples < 0:
        raise InputError("--resamples cannot be negative.")
    if ap not in get_args(Definition):
        raise unknown("definition of AP named", ap, get_args(Definition))
    home, other = Store(store), Store(on) if on else None

    def score(name: str) -> Scored:
        opened = open_run(name, store, runs)
        return _score(opened, opened.load(recipe_file, device), split, home, other)

    scored = score(run)
    people, notes = scored.people, _notes(scored, split, home)
    bootstrap = Bootstrap(scored.trained.task, resamples, ap)
    result = {
        "run": run,
        "store": str(people.store.root),
        "generation": "recorded" if scored.changed else "current",
        "split": split,
        "annotated": people.dataset.annotated,
        "ap_definition": ap,
        "resamples": resamples,
        **bootstrap.scores(people, scored.predicted),
    }
    if by:
        result["by"] = {"column": by, "values": _by(by, scored, bootstrap)}
    if against:
        rival = score(against)
        result["against"] = _against(scored, rival, bootstrap)
        notes += [f"{against}: {text}" for text in rival.trained.recipe.remarks] + _input_notes(rival, home)
    if not (file := _save(scored, split, other, predictions)):
        notes.append("The run's folder is read-only. To keep the predictions, add --predictions FILE.")
    return result | {"predictions": file and str(file), "notes": notes}
