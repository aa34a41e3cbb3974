"""One call of `preprocess`: ingest, plan, run each stage, publish."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa

from emocache.engine.corpus import Corpus, run_corpus
from emocache.engine.ingest import Catalogue, ingest
from emocache.engine.pipeline import Pipeline
from emocache.engine.request import Request
from emocache.engine.rows import PENDING, SKIPPED, Rows, failures
from emocache.engine.running import Executor, InProcess, run_rows
from emocache.engine.sample import sample_photos
from emocache.engine.settings import requested
from emocache.engine.variants import remembered, with_upstream
from emocache.engine.view import View
from emocache.engine.worker import Task
from emocache.errors import EmocacheError, InputError, explain
from emocache.home import available_cores
from emocache.models.pretrained.runtime import resolve_device
from emocache.stages.contracts import CorpusStage, RowStage
from emocache.store.files import encode_table, name_for, read_table, write_changed, write_named, write_table
from emocache.store.lock import writing
from emocache.store.manifest import NAME, SNAPSHOTS, Manifest, publish, read_manifest
from emocache.store.shards import DONE, EMPTY, FAILED

Progress = Callable[[str, int, int], None]
"""Told a stage's name, its rows finished so far, and its rows to compute."""


@dataclass(frozen=True)
class Outcome:
    """What a call did for one stage. A corpus stage counts as one row."""

    computed: int
    reused: int
    failed: int
    skipped: int
    pending: int
    error: str | None = None


class Job:
    def __init__(self, request: Request) -> None:
        if request.limit is not None and request.limit < 1:
            raise InputError("--limit must be at least 1.")
        if request.workers is not None and request.workers < 1:
            raise InputError("--workers must be at least 1.")
        if request.device != "auto" and not (request.scheduler and request.device == "cuda"):
            resolve_device(request.device)
        self.request, self.root = request, request.store.absolute()
        self.manifest = read_manifest(self.root / NAME) if (self.root / NAME).exists() else Manifest()
        self.errors: dict[str, str] = {}
        """The stages that failed, with the cause."""
        self._computed: Counter[str] = Counter()
        self._configure()
        self.selected = self.pipeline.select(request.stages)

        catalogue = self._ingest()
        self.has_photos = catalogue is not None
        self._catalogue = catalogue.tables if catalogue else {}
        self._unwritten = {name: encode_table(table) for name, table in self._catalogue.items()}
        for name, data in self._unwritten.items():
            self.manifest.tables[name] = name_for(SNAPSHOTS, ".parquet", data)
        if catalogue:
            self.manifest.ingest = catalogue.facts
        self.view = View(self.root, self.manifest, self.pipeline.variants, self._catalogue)
        self._sample = None
        if request.limit:
            self._sample = sample_photos(self.view.table("images"), self.view.table("people"), request.limit)

    def _configure(self) -> None:
        request, manifest = self.request, self.manifest
        self.pipeline = Pipeline(
            manifest.settings,
            manifest.pins,
            [path.absolute() for path in request.stage_files],
            requested(request.preset, request.config, request.settings),
            list(remembered(manifest).values()),
        )
        manifest.settings, manifest.pins = self.pipeline.settings, self.pipeline.pins

    def _ingest(self) -> Catalogue | None:
        """None if no DATA is given and the remembered one is out of reach."""
        data = self.request.data
        if data is None:
            if "people" not in self.manifest.tables:
                raise InputError(f"{self.root} has no data yet. Name it: `emocache preprocess DATA`.")
            if not (self.manifest.data and Path(self.manifest.data).exists()):
                return None
            data = Path(self.manifest.data)
        self.manifest.data = str(data.absolute())
        return ingest(data.absolute(), self.root, self.manifest, self.request.replace_data)

    def publish(self) -> None:
        """Publish every stage's tables, selected or not, as one generation."""
        while self._unwritten:
            write_named(self.root, SNAPSHOTS, ".parquet", self._unwritten.popitem()[1])
        self.view.refresh()
        manifest, variants = self.manifest, self.pipeline.variants
        stages = {
            name: {"variant": asdict(own), "summary": self.view.snapshot(name)}
            for name, own in variants.items()
        }
        tables = {
            name: manifest.tables[name]
            for name in ("images", "people", "labels", "_files", "_ingest_failures")
        }
        for stage in stages.values():
            tables |= stage["summary"]["files"]
        failed = [
            read_table(self.root / file)
            for name, file in tables.items()
            if re.fullmatch("_.*_failures", name)
        ]
        tables["failures"] = write_table(self.root, SNAPSHOTS, pa.concat_tables(failed))
        manifest.stages, manifest.tables = stages, tables
        publish(self.root, manifest)

    def _wanted(self, rows: Rows) -> list[int]:
        """The rows that this call is about."""
        if self._sample is None or "image_id" not in rows.units.column_names:
            return list(range(len(rows.states)))
        return [
            i for i, image_id in enumerate(rows.units["image_id"].to_pylist()) if image_id in self._sample
        ]

    def counts(self, name: str) -> Counter[str]:
        """This call's rows by state."""
        if self._sample is not None and isinstance(rows := self.view.found(name), Rows):
            return Counter(rows.states[index] for index in self._wanted(rows))
        return Counter(self.view.summary(name)["rows"])

    def _open_states(self) -> tuple[str, ...]:
        return (PENDING, FAILED) if self.request.retry_failed else (PENDING,)

    def open_rows(self, name: str) -> int:
        counts = self.counts(name)
        return sum(counts[state] for state in self._open_states())

    def needs(self, name: str) -> list[str]:
        return [other for other in with_upstream([name], self.pipeline.variants) if other != name]

    def planned(self) -> list[str]:
        """The selected stages that have work, or may get some from those before them."""
        busy = {name for name in self.selected if self.open_rows(name) and not self._starved(name)}
        return [name for name in self.selected if name in busy or busy.intersection(self.needs(name))]

    def _starved(self, name: str) -> bool:
        """Whether a stage waits for a table that will never have a row, as when every photo is absent."""
        if self.pipeline.variants[name].unit != "corpus":
            return False
        found = self.view.found(name)
        return isinstance(found, Corpus) and found.key is None

    def blocker(self, name: str) -> str | None:
        return next((other for other in self.needs(name) if other in self.errors), None)

    def check(self) -> None:
        """Find missing weights and photos now, and not hours into the run."""
        pins = deepcopy(self.pipeline.pins)
        for name in self.planned():
            try:
                if "pixels" in self.pipeline.variants[name].reads and not self.has_photos:
                    raise EmocacheError(
                        f"It needs the photos, and {self.manifest.data} is out of reach. Name DATA again."
                    )
                self.pipeline.stages[name].check()
            except InputError:
                raise
            except EmocacheError as error:
                self.errors[name] = explain(error)
        if self.pipeline.pins != pins:
            # Weights that were just fetched have given their stages a fingerprint.
            self._configure()
            self.view = View(self.root, self.manifest, self.pipeline.variants, self._catalogue)

    def runnable(self) -> list[str]:
        return [name for name in self.planned() if name not in self.errors and not self.blocker(name)]

    def run_stage(self, name: str, executor: Executor, progress: Progress | None = None) -> None:
        """Bring one stage up to date. Its failure is kept in `errors`, and stops the stages that need it."""
        if name in self.errors or self.blocker(name):
            return
        try:
            if self.open_rows(name):
                self._run(name, executor, progress or (lambda *_: None))
        except Exception as error:
            self.errors[name] = explain(error)
        finally:
            self.publish()
        self._note_total_failure(name)

    def _note_total_failure(self, name: str) -> None:
        rows = self.view.summary(name)["rows"]
        if name not in self.errors and rows[FAILED] and not rows[DONE] + rows[EMPTY]:
            found = self.view.found(name)
            assert isinstance(found, Rows)
            id_, reason = failures(self.pipeline.variants[name], found)[0]
            self.errors[name] = (
                f"Every row failed. The first, {id_}: {reason}. Add --retry-failed to try again."
            )

    def _run(self, name: str, executor: Executor, progress: Progress) -> None:
        stage, variant, found = (
            self.pipeline.stages[name],
            self.pipeline.variants[name],
            self.view.found(name),
        )
        write_changed(
            self.root / variant.folder / "variant.json", json.dumps(asdict(variant), indent=1).encode()
        )
        if isinstance(found, Corpus):
            assert isinstance(stage, CorpusStage)
            if found.key:
                progress(name, 0, 1)
                run_corpus(self.root, variant, stage, found)
                self._computed[name] = 1
                progress(name, 1, 1)
            return
        assert isinstance(stage, RowStage)
        by_key: dict[str, int] = {}
        for index in self._wanted(found):
            if (key := found.keys[index]) and found.states[index] in self._open_states():
                by_key.setdefault(key, index)
        finished = 0

        def advance(count: int) -> None:
            nonlocal finished
            finished += count
            progress(name, finished, len(by_key))

        if by_key:
            advance(0)
            try:
                run_rows(self._task(name, executor), stage, found, list(by_key.values()), executor, advance)
            finally:
                self.view.refresh()
                after = self.view.found(name)
                assert isinstance(after, Rows)
                self._computed[name] = sum(after.states[index] in (DONE, EMPTY) for index in by_key.values())

    def _task(self, name: str, executor: Executor) -> Task:
        pipeline, request = self.pipeline, self.request
        absent = [asdict(own) for own in pipeline.variants.values() if own.name not in pipeline.stages]
        config = json.dumps([pipeline.settings, pipeline.pins, list(map(str, pipeline.stage_files)), absent])
        device = request.device if request.scheduler else resolve_device(request.device)
        photos = Path(self.manifest.ingest["root"])
        return Task(self.root, photos, pipeline.variants[name], config, device, executor.threads)

    def outcome(self, name: str) -> Outcome:
        self._note_total_failure(name)
        counts, computed = self.counts(name), self._computed[name]
        outcome = Outcome(
            computed,
            counts[DONE] + counts[EMPTY] - computed,
            counts[FAILED],
            counts[SKIPPED],
            counts[PENDING],
        )
        blocker = self.blocker(name) if counts[PENDING] else None
        return replace(
            outcome, error=self.errors.get(name) or (blocker and f"It needs {blocker}, which failed.")
        )

    def outcomes(self) -> dict[str, Outcome]:
        return {name: self.outcome(name) for name in self.selected}


@contextmanager
def open_job(request: Request, dry: bool = False) -> Iterator[Job]:
    """Hold the store and publish DATA's rows in it. A dry job plans, and writes nothing."""
    with nullcontext() if dry else writing(request.store):
        job = Job(request)
        if not dry:
            job.check()
            job.publish()
        yield job


def preprocess(request: Request, executor: Executor | None = None) -> dict[str, Outcome]:
    """The whole job, by default in this process, with no Prefect or Dask."""
    with open_job(request) as job:
        for name in job.runnable():
            job.run_stage(name, executor or InProcess(available_cores()))
        return job.outcomes()
