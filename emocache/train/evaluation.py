"""One call of `evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from emocache.api import Store
from emocache.engine.request import DEFAULT_STORE
from emocache.engine.settings import unknown
from emocache.errors import DamageError, InputError
from emocache.store.files import digest_values
from emocache.train.bootstrap import Bootstrap
from emocache.train.breakdown import values_of
from emocache.train.complex_emotions import COLUMNS, HEURISTIC, ComplexEmotions
from emocache.train.complex_scores import complex_scores, has_complex
from emocache.train.label_map import COMPLEX_LABELS, LabelMap, labels_of
from emocache.train.lineage import edited_files, own_inputs, require_lineage
from emocache.train.loop import Trained
from emocache.train.metrics import Definition
from emocache.train.new_people import new_people
from emocache.train.people import People
from emocache.train.predictions import Predictions
from emocache.train.runs import UNWRITABLE, Run, open_run, write_parquet

MOST_VALUES = 100
"""Of a column that scores are broken down by."""


@dataclass(frozen=True)
class Asked:
    """Whom to score, and how to read their labels."""

    home: Store
    other: Store | None
    split: str
    label_map: str | Path | None
    complex_table: str | Path | None
    min_ratio: float | None


@dataclass(frozen=True)
class Scored:
    run: Run
    trained: Trained
    given: People
    """With the store's own labels."""
    people: People
    """The same people, with the run's."""
    predicted: Predictions
    rule: ComplexEmotions | None
    label_notes: list[str]
    changed: str | None
    """A note, if the run reads the generation that it recorded."""

    def scores(self, bootstrap: Bootstrap, which: np.ndarray) -> dict[str, Any]:
        people, predicted = self.people.take(which), self.predicted.take(which)
        scores = bootstrap.scores(people, predicted)
        if self.rule and has_complex(people).any():
            scores["complex"] = complex_scores(people, predicted, self.rule, bootstrap)
        return scores


def _score(run: Run, trained: Trained, asked: Asked) -> Scored:
    if asked.other:
        require_lineage(run, asked.other)
    store, changed = (asked.other, None) if asked.other else own_inputs(run, asked.home)
    labels, theirs = trained.task.labels, labels_of(store.arrow("people"))
    rule = ComplexEmotions.for_task(trained.task, asked.complex_table, asked.min_ratio)
    rule = rule if asked.other or asked.label_map else None
    names = LabelMap.of(theirs, [*labels, *(rule.names if rule else [])], asked.label_map)
    if labels and theirs and not any(names.emotions.values()):
        raise InputError(
            f"{run.name} and {store.root} have no label in common. The run has {', '.join(labels)}; the "
            f"store has {', '.join(theirs)}. Say which is which with --map FILE, a table with the columns "
            "label and emotion."
        )
    split = None if asked.split == "all" else asked.split
    given = new_people(trained, store, split, run.generation(asked.home.root)).annotated()
    people, notes = names.apply(given, single_label=bool(rule)), names.notes(labels_of(given.table))
    kept = np.isin(people.rows, people.annotated().rows) | has_complex(people)
    if not kept.any():
        counts = ", ".join(f"{count:,} {name}" for name, count in store.manifest.ingest["people"].items())
        raise InputError(
            f"{store.root} has no {f'{split} ' if split else ''}people with both an annotation and the "
            f"inputs of {run.name}. Its people: {counts}. Choose another --split, or see `emocache status`."
        )
    if not kept.all():
        notes.append(f"{(~kept).sum():,} people have no label that the run can give, and are left out.")
    given, people = given.take(kept), people.take(kept)
    return Scored(run, trained, given, people, trained.predict(people), rule, notes, changed)


def _input_notes(scored: Scored, home: Store) -> list[str]:
    if scored.changed:
        return [scored.changed]
    edited = edited_files(scored.run, home) if scored.people.store is home else []
    return [
        f"The file behind {name} changed after {scored.run.name} was trained, and its new contents are used."
        for name in edited
    ]


def _duplicates(scored: Scored, home: Store) -> np.ndarray | None:
    """Whether each person's picture is in the run's training split. None if that is no longer known."""
    try:
        return scored.people.sharing_pictures(scored.run.generation(home.root))
    except DamageError:
        return None


def _notes(scored: Scored, asked: Asked, seen: np.ndarray | None) -> list[str]:
    people, split = scored.people, asked.split
    hot, labelled = people.targets["labels"], people.targets["labels_mask"]
    notes = [*scored.trained.recipe.remarks, *_input_notes(scored, asked.home)]
    if seen is None:
        notes.append("The store lacks the run's training people, so overlap with them was not checked.")
    elif seen.any():
        notes.append(f"{seen.sum():,} of the people scored are in a picture of the run's training split.")
    if split == "val" and people.store.root == asked.home.root:
        notes.append("Thresholds and early stopping were chosen on this split.")
    absent = [name for name, own in zip(people.labels, hot.T, strict=True) if not own.any()]
    if absent and labelled.any():
        notes.append(f"Labels with no positives here are left out of mAP and F1: {', '.join(absent)}.")
    notes += scored.label_notes
    if scored.trained.task.single_label and (several := (hot.sum(1) > 1).sum()):
        notes.append(
            f"{several:,} people have several labels, and the run predicts one. Accuracy is how often that "
            "one is among theirs, and mAP ranks people by each label's probability. Jaccard and F1 count "
            "their other labels as missed."
        )
    if blends := has_complex(people).sum():
        notes.append(
            f"{blends:,} people are scored on their complex emotion, and {labelled.sum():,} on their basic "
            f"one. {HEURISTIC}"
        )
    if asked.other and split != "all" and people.store.root != asked.home.root:
        notes.append(f"Only the {split} split is scored. To score the whole store, add --split all.")
    return notes


def _by(column: str, scored: Scored, bootstrap: Bootstrap) -> dict[str, Any]:
    values = values_of(scored.people, column)
    if len(names := np.unique(values)) > MOST_VALUES:
        raise InputError(
            f"--by {column} has {len(names):,} values. Choose a column with up to {MOST_VALUES}."
        )
    return {name: scored.scores(bootstrap, values == name) for name in names}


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


def _is_replaceable(path: Path) -> bool:
    try:
        return not path.stat().st_size or "predicted_labels" in pq.read_schema(path).names
    except pa.ArrowInvalid:
        return False


def _save(scored: Scored, split: str, other: Store | None, path: str | Path | None) -> Path | None:
    """None if no path was asked for and the run's folder is read-only."""
    where = f"-on-{other.root.name}-{digest_values(str(other.root))[:6]}" if other else ""
    file = Path(path).absolute() if path else scored.run.folder / f"predictions-{split}{where}.parquet"
    table = scored.predicted.table(scored.given)
    if scored.rule and has_complex(scored.people).any():
        table = table.append_column(COMPLEX_LABELS, scored.people.table[COMPLEX_LABELS])
        emotions = scored.rule.of(scored.predicted.scores)
        for name in COLUMNS:
            table = table.append_column(name, pa.array(emotions[name]))
    try:
        write_parquet(file, table)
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
    label_map: str | Path | None = None,
    complex_table: str | Path | None = None,
    min_ratio: float | None = None,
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
    if predictions and Path(predictions).is_dir():
        raise InputError(
            f"{predictions} is a folder. Give --predictions a file, such as "
            f"{Path(predictions) / 'predictions.parquet'}."
        )
    if predictions and Path(predictions).is_file() and not _is_replaceable(Path(predictions)):
        raise InputError(f"{predictions} exists and holds no predictions. Give --predictions another file.")
    home, other = Store(store), Store(on) if on else None
    asked = Asked(home, other, split, label_map, complex_table, min_ratio)

    def score(name: str) -> Scored:
        opened = open_run(name, store, runs)
        return _score(opened, opened.load(recipe_file, device), asked)

    scored = score(run)
    people, seen = scored.people, _duplicates(scored, home)
    notes = _notes(scored, asked, seen)
    bootstrap = Bootstrap(scored.trained.task, resamples, ap)
    result = {
        "run": run,
        "store": str(people.store.root),
        "generation": "recorded" if scored.changed else "current",
        "split": split,
        "annotated": people.dataset.annotated,
        "ap_definition": ap,
        "resamples": resamples,
        **scored.scores(bootstrap, np.arange(len(people))),
    }
    if seen is not None and seen.any():
        rest = {"scored": 0} if seen.all() else scored.scores(bootstrap, ~seen)
        result["without_duplicates"] = {"duplicates": int(seen.sum()), **rest}
    if by:
        result["by"] = {"column": by, "values": _by(by, scored, bootstrap)}
    if against:
        rival = score(against)
        result["against"] = _against(scored, rival, bootstrap)
        notes += [f"{against}: {text}" for text in rival.trained.recipe.remarks] + _input_notes(rival, home)
    if not (file := _save(scored, split, other, predictions)):
        notes.append("The run's folder is read-only. To keep the predictions, add --predictions FILE.")
    return result | {"predictions": file and str(file), "notes": notes}
