"""One call of `reproduce`: every row of a grid over several seeds, beside the published figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emocache.api import Store
from emocache.engine.request import DEFAULT_STORE
from emocache.engine.settings import unknown
from emocache.errors import InputError
from emocache.store.files import digest_values, write_atomic
from emocache.train import tables
from emocache.train.breakdown import breakdown, values_of
from emocache.train.cost import cost
from emocache.train.evaluation import evaluate
from emocache.train.grid import Grid, Row, read_grid
from emocache.train.loop import Trained
from emocache.train.recipe import Recipe, Start
from emocache.train.recipes import assigned, make_recipe
from emocache.train.runs import Run, runs_folder
from emocache.train.start import read_start
from emocache.train.training import Progress, train

COST_NOTE = (
    "Parameters, FLOPs and latency are the trained model's, for one person, without the cached stages."
)


def _spread(results: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float | None]]:
    """Each defined score's mean and sample deviation over the seeds."""
    values: dict[str, list] = {name: [own.get(name) for own in results] for name in tables.SCORES}
    return {
        name: {"mean": float(np.mean(own)), "deviation": float(np.std(own, ddof=1)) if own[1:] else None}
        for name, own in values.items()
        if None not in own
    }


@dataclass(frozen=True)
class Trial:
    """What all rows of a call have in common."""

    store: Store
    seeds: int
    folds: int | None
    splits: Sequence[str]
    by: str | None
    options: dict[str, Any]
    """`runs`, `recipe_file` and `device`."""
    progress: Progress

    def name(self, recipe: Recipe) -> str:
        """It follows the settings and the data: equal rows share their runs, and none is ever stale."""
        read = ["people", "labels", *recipe.inputs, *recipe.consults]
        data = [self.store.manifest.tables.get(table) for table in read]
        data += [start.checksum for start in recipe.starts]
        source = self.options["recipe_file"] and Path(self.options["recipe_file"]).read_text("utf-8")
        return (
            f"{recipe.name}-{digest_values(recipe.settings.model_dump_json(), self.folds, data, source)[:8]}"
        )

    def _train(self, recipe: Recipe, seed: int) -> Run:
        run = Run(runs_folder(self.store.root, self.options["runs"]) / f"{self.name(recipe)}-seed{seed}")
        if not run.finished:
            train(
                recipe.name,
                self.store.root,
                name=run.name,
                settings=recipe.settings.model_dump(mode="json"),
                start=[start.folder for start in recipe.starts],
                folds=self.folds,
                seed=seed,
                progress=lambda fit, *steps: self.progress(f"{run.name} {fit}", *steps),
                **self.options,
            )
        return run

    def _load(self, run: Run) -> Trained:
        return run.load(self.options["recipe_file"], self.options["device"])

    def _parts(self, recipe: Recipe, runs: Sequence[Run]) -> list[dict[str, Any]]:
        if not (self.by and self.splits):
            return []
        split = self.splits[-1]
        people = recipe.people(self.store, split, self.store.labels).annotated()
        seeds = [breakdown(self._load(run), people, self.by) for run in runs]
        return [
            {
                "name": name,
                "people": {split: part["scored"]},
                "scores": {split: _spread([own[name] for own in seeds])},
            }
            for name, part in seeds[0].items()
        ]

    def measure(self, recipe: Recipe) -> dict[str, Any]:
        runs = [self._train(recipe, seed) for seed in range(self.seeds)]
        metrics = [run.read("metrics") for run in runs]
        people = {"train": metrics[0]["people"]["train"]}
        scores = {"folds": _spread([own["cross_validation"] for own in metrics])} if self.folds else {}
        for split in self.splits:
            results = [
                evaluate(run.name, self.store.root, split=split, resamples=0, **self.options) for run in runs
            ]
            scores[split], people[split] = _spread(results), results[0]["scored"]
        trained = self._load(runs[0])
        return {
            "runs": [run.name for run in runs],
            "people": people,
            "scores": scores,
            "parts": self._parts(recipe, runs),
            **cost(trained, recipe.people(self.store, "train", trained.task.labels)),
            "device": trained.device,
        }

    def check(self, recipe: Recipe) -> None:
        """Find a missing input or split now, and not hours in."""
        for table in (*recipe.inputs, *recipe.consults):
            self.store.arrow(table)
        if self.by:
            values_of(recipe.people(self.store, "train", self.store.labels), self.by)
        for split in self.splits:
            if not self.store.manifest.ingest["people"].get(split):
                raise InputError(f"{self.store.root} has no {split} people. Choose others with --splits.")


def _differences(
    grid: Grid,
    overrides: Mapping[str, Any],
    store: Store,
    recipes: Sequence[Recipe],
    people: Mapping[str, int],
) -> list[str]:
    """Why our figures cannot be set against the paper's."""
    assert grid.protocol
    stages = store.lineage(table for recipe in recipes for table in (*recipe.inputs, *recipe.consults))
    found = grid.protocol.differences(store, set(stages), people)
    ours, theirs = (
        make_recipe(grid.recipe, grid.settings | dict(own), None).settings.model_dump(mode="json")
        for own in (overrides, grid.protocol.settings)
    )
    return found + [f"{key} is {ours[key]}, not {theirs[key]}" for key in ours if ours[key] != theirs[key]]


def _chosen(rows: list[Row], only: str | None) -> list[Row]:
    chosen = [row for row in rows if (only or "").lower() in f"{row.table} {row.name}".lower()]
    if not chosen:
        raise unknown("table or row named", str(only), list({row.table or row.name: 0 for row in rows}))
    return chosen


def _recipe(row: Row, starts: Sequence[Start], store: Store, file: str | Path | None) -> Recipe | None:
    """None for a staged row that none of `starts` suits."""
    recipe = make_recipe(str(row.recipe), row.settings, file).for_store(store)
    if not row.staged:
        return recipe
    ours = recipe.settings.model_dump(mode="json")
    recipe.starts = [own for own in starts if recipe.inherited([own]).items() <= ours.items()][:1]
    return recipe if recipe.starts else None


def reproduce(
    grid: str | Path,
    store: str | Path = DEFAULT_STORE,
    *,
    seeds: int = 3,
    settings: Mapping[str, Any] | Sequence[str] = (),
    only: str | None = None,
    starts: Sequence[str | Path] = (),
    folds: int | None = None,
    splits: Sequence[str] = ("val", "test"),
    out: str | Path | None = None,
    device: str = "auto",
    runs: str | Path | None = None,
    recipe_file: str | Path | None = None,
    progress: Progress = lambda *_: None,
    remark: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Train what is missing of a grid and score it, as `emocache reproduce` does. Returns its `--json`."""
    if seeds < 1:
        raise InputError("--seeds must be at least 1.")
    own, current = read_grid(grid), Store(store)
    overrides = settings if isinstance(settings, Mapping) else assigned(settings, own.recipe)
    rows = _chosen(own.expanded(overrides), only)
    files = tables.files((Path(out) if out else runs_folder(store, runs)).absolute(), Path(grid).stem)
    firsts, recipes = [read_start(name, store, runs) for name in starts], {}
    for at, row in enumerate(rows):
        if not row.needs and (recipe := _recipe(row, firsts, current, recipe_file)):
            recipes[at] = recipe
        elif not row.needs:
            rows[at] = row.model_copy(update={"needs": "a first stage of its backbone, named by --from"})
    for first in firsts:
        if not any(own is first for recipe in recipes.values() for own in recipe.starts):
            raise InputError(f"--from {first.name}: no staged row is left that has this run's network.")
    options = {"runs": runs, "recipe_file": recipe_file, "device": device}
    trial = Trial(current, seeds, folds, splits, own.by, options, progress)
    for recipe in recipes.values():
        trial.check(recipe)

    measured: dict[str, dict[str, Any]] = {}
    results = [row.model_dump() for row in rows]
    for at, recipe in recipes.items():
        if (name := trial.name(recipe)) not in measured:
            remark(f"Row {at + 1} of {len(rows)}: {rows[at].name}")
            measured[name] = trial.measure(recipe)
        results[at] |= measured[name]

    notes = [text for recipe in recipes.values() for text in recipe.remarks]
    differences = None
    if own.protocol and measured:
        people = next(iter(measured.values()))["people"]
        if differences := _differences(own, overrides, current, list(recipes.values()), people):
            notes.insert(0, f"These scores cannot be compared with the published: {'; '.join(differences)}.")
    notes += [f"{row.name} is not run: it needs {row.needs}." for row in rows if row.needs]
    result = {
        "title": own.title or Path(grid).stem,
        "seeds": seeds,
        "shown": own.scores,
        "comparable": None if differences is None else not differences,
        "rows": results,
        "notes": list(dict.fromkeys([*notes, *own.notes, COST_NOTE])),
    }
    for key, render in (("csv", tables.as_csv), ("latex", tables.as_latex)):
        result[key] = str(files[key])
        write_atomic(files[key], render(result).encode())
    return result
