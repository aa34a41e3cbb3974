"""Reclaiming space. Only files that the store made, and that no generation in use needs, are removed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from emocache.errors import InputError
from emocache.store.files import TEMPORARY
from emocache.store.leases import live_generations
from emocache.store.manifest import NAME, SNAPSHOTS, Manifest, read_manifest
from emocache.store.verify import DAMAGED

_OURS = re.compile(rf"[0-9a-f]{{32}}\.(parquet|h5)({DAMAGED})?|{TEMPORARY}[0-9a-f]{{32}}|variant\.json")
_VARIANT = "[0-9a-f]" * 16


def _generations(root: Path, runs: list[Path]) -> Iterator[Manifest]:
    yield read_manifest(root / NAME)
    yield from live_generations(root)
    for folder in runs:
        if not any(folder.glob("*/generation.json")):
            raise InputError(f"{folder} holds no runs. Give --runs the folder that `train --runs` was given.")
    for folder in [root / "runs", *runs]:
        yield from map(read_manifest, folder.glob("*/generation.json"))


def garbage(root: Path, runs: list[Path]) -> dict[Path, int]:
    """Each file that can go, with its size. Commits come first, so that stopping half-way harms nothing."""
    tables: set[Path] = set()
    variants: set[Path] = set()
    for manifest in _generations(root, runs):
        tables.update(root / file for file in manifest.tables.values())
        variants.update(
            root / "shards" / name / stage["variant"]["fingerprint"]
            for name, stage in manifest.stages.items()
        )
    # Until a stage is finished under its new settings, which may be a slip, its old variants stay.
    counts = {name: stage["summary"]["rows"] for name, stage in read_manifest(root / NAME).stages.items()}
    finished = {name for name, rows in counts.items() if rows["done"] and not rows["pending"]}
    candidates = [
        *root.glob(f"{SNAPSHOTS}/*"),
        *root.glob(f"{TEMPORARY}*"),
        *root.glob(f"tables/{TEMPORARY}*"),
    ]
    for folder in root.glob(f"shards/*/{_VARIANT}"):
        whole = folder not in variants and folder.parent.name in finished
        candidates += (
            path for path in folder.glob("*") if whole or not path.name.endswith((".parquet", ".h5", ".json"))
        )
        # A corpus stage's earlier results are cheap to make again, and large.
        candidates += folder.glob("tables/*")
    found = [
        path for path in candidates if _OURS.fullmatch(path.name) and path not in tables and path.is_file()
    ]
    return {path: path.stat().st_size for path in sorted(found, key=lambda path: path.suffix != ".parquet")}


def remove(root: Path, files: dict[Path, int]) -> None:
    for path in files:
        path.unlink(missing_ok=True)
    for pattern in (f"shards/*/{_VARIANT}/tables", f"shards/*/{_VARIANT}"):
        for folder in root.glob(pattern):
            with suppress(OSError):
                folder.rmdir()
