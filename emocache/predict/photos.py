"""Running a run's stages on new photos, in a store that lasts for one call."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from emocache import readers
from emocache.api import Store
from emocache.dataset import VAD
from emocache.engine.job import Progress, open_job
from emocache.engine.request import DEFAULT_STORE, Request
from emocache.engine.running import InProcess
from emocache.engine.variants import makers, remembered
from emocache.errors import EmocacheError, InputError
from emocache.home import available_cores
from emocache.predict.drawing import DRAWN
from emocache.readers import folder
from emocache.readers.listing import BOX
from emocache.store.manifest import Manifest, publish
from emocache.train.lineage import changed_stages
from emocache.train.loop import Trained
from emocache.train.runs import Run, open_run


@dataclass(frozen=True)
class Result:
    people: pd.DataFrame
    """A row a person: `photo` (its path), the box, `labels`, VAD, and `score_LABEL` for each label."""
    left_out: dict[str, str]
    """Each photo or person with no prediction, and why."""
    failed: bool
    """Whether any of those is left out for a fault, and not for showing nobody."""


def _listing(photos: Sequence[str | Path], boxes: Path | None) -> readers.Listing:
    ids = []
    for path in map(Path, photos):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = [path]
        if path.is_dir():
            found = [path / name for name in folder.find_photos(path) if not name.endswith(DRAWN)]
        if not found:
            raise InputError(f"{path} holds no photos.")
        ids += [own.as_posix() for own in found]
    if not boxes:
        if not ids:
            raise InputError("Name some photos or folders, or a table of boxes with --boxes.")
        return folder.list_photos(Path.cwd(), sorted(set(ids)))
    listing = readers.read(boxes)
    if not listing.boxed:
        raise InputError(f"{boxes} holds no table of boxes. To find the people in it, leave out --boxes.")
    if not ids:
        return listing
    paths = listing.people["image_id"].map(lambda id_: (listing.root / id_).resolve())
    wanted = {Path(id_).resolve() for id_ in ids}
    if unlisted := wanted - set(paths):
        raise InputError(f"{boxes} has no box for {min(unlisted)}.")
    return replace(listing, people=listing.people[paths.isin(wanted)])


def _extract(
    run: Run, recorded: Manifest, request: Request, listing: readers.Listing, progress: Progress
) -> Store:
    publish(request.store, replace(recorded, data=None, tables={}))
    with open_job(request, listing=listing) as job:
        if changed := changed_stages(run, Store(request.store)):
            raise EmocacheError(
                f"{', '.join(changed)} can no longer be computed as when {run.name} was trained: its "
                "settings, weights or code have changed. Put those back, or train again."
            )
        for name in [] if job.errors else job.runnable():
            job.run_stage(name, InProcess(available_cores()), progress)
        if job.errors:
            raise EmocacheError(" ".join(f"{name} failed: {error}" for name, error in job.errors.items()))
    return Store(request.store)


def _result(trained: Trained, store: Store, root: Path) -> Result:
    labels = trained.task.labels
    columns = ["photo", *BOX, "labels", *VAD, *(f"score_{label}" for label in labels)]
    left_out = {row["id"]: row["reason"] for row in store.arrow("failures").to_pylist()}
    everyone = (
        store.arrow("people") if "people" in store.tables else pa.table({"image_id": [], "person_id": []})
    )
    rows = pd.DataFrame(columns=[*columns, "person_id"])
    by_word = makers(own for own in remembered(store.manifest).values() if own.unit == "word")
    needed = set(trained.recipe.inputs).difference(trained.recipe.optional, by_word)
    if len(everyone) and needed <= set(store.tables):
        people = trained.recipe.people(store, None, labels)
        rows = trained.predict(people).table(people).drop_columns(["labels", *VAD]).to_pandas()
        rows = rows.rename(columns=lambda name: name.removeprefix("predicted_"))
        rows[BOX] = people.table.select(BOX).to_pandas()
        rows["photo"] = [str(root / id_) for id_ in rows["image_id"]]
    scored = set(rows["person_id"])
    for person in everyone.select(["person_id", "image_id"]).to_pylist():
        if person["person_id"] not in scored and person["image_id"] not in left_out:
            left_out.setdefault(person["person_id"], "it lacks an input that the run needs")
    failed, peopled = bool(left_out), set(everyone["image_id"].to_pylist())
    for image_id in store.arrow("images")["image_id"].to_pylist():
        if image_id not in peopled:
            left_out.setdefault(image_id, "nobody was found")
    return Result(rows.sort_values(["photo", *BOX], ignore_index=True)[columns], left_out, failed)


def predict(
    run: str,
    photos: Sequence[str | Path] = (),
    store: str | Path = DEFAULT_STORE,
    *,
    boxes: Path | None = None,
    settings: Sequence[str] = (),
    stage_files: Sequence[Path] = (),
    recipe_file: Path | None = None,
    runs: Path | None = None,
    device: str = "auto",
    progress: Progress = lambda *_: None,
) -> Result:
    """What `emocache predict` does. Nothing is fitted again, and the run's store is not touched."""
    own = open_run(run, store, runs)
    listing = _listing(photos, boxes)
    trained, recorded, stages = (
        own.load(recipe_file, device),
        own.generation(store).manifest,
        own.read("lineage"),
    )
    for name, variant in remembered(recorded).items():
        if (
            name in stages
            and variant.given
            and not any(text.startswith(f"{variant.group}.") for text in settings)
        ):
            raise InputError(
                f"{run} was trained on {name} from a file of your own. Give the new photos' in the same way, "
                f"with --set {variant.group}.KEY=FILE."
            )
    with tempfile.TemporaryDirectory(prefix="emocache-") as scratch:
        request = Request(
            store=Path(scratch),
            settings=settings,
            stages=[*stages, *([] if listing.boxed else ["detect"])],
            stage_files=stage_files,
            device=device,
        )
        extracted = _extract(own, recorded, request, replace(listing, labels=trained.task.labels), progress)
        return _result(trained, extracted, listing.root if listing.boxed else Path())
