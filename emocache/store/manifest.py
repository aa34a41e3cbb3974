"""`store.json`: what the store remembers, and which files make up its current generation of tables."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from emocache.errors import DamageError, InputError
from emocache.store.files import digest, read_named, write_changed

FORMAT = 1
NAME = "store.json"
SNAPSHOTS = "snapshots"


@dataclass
class Manifest:
    format: int = FORMAT
    data: str | None = None
    """DATA, as last given."""
    ingest: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    pins: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The revision that each model resolved to when it was first used."""
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    """In running order: each stage's `variant` and its `summary`."""
    tables: dict[str, str] = field(default_factory=dict)
    """Each table's immutable file. Names that start with `_` are not copied to `tables/`."""

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()


def read_manifest(path: Path) -> Manifest:
    """Read a `store.json`, or a copy of one that a run keeps."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(
                f"{path.parent} has store format {fields['format']}, and this emocache reads up to format "
                f"{FORMAT}. Upgrade emocache."
            )
        return Manifest(**fields)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{path.parent} is not an emocache store. Make one with `emocache preprocess DATA`, "
            "or name another with --store."
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise DamageError(
            f"{path} cannot be read ({error}). Delete it and run `emocache preprocess DATA` with the same "
            "settings: the shards are kept."
        ) from None


def publish(root: Path, manifest: Manifest) -> None:
    """Make `manifest` the current generation, then bring the plain copies in `tables/` in line with it."""
    copies = {f"{name}.parquet": file for name, file in manifest.tables.items() if not name.startswith("_")}
    if (root / NAME).exists():
        for name in read_manifest(root / NAME).tables.keys() - manifest.tables.keys():
            (root / "tables" / f"{Path(name).name}.parquet").unlink(missing_ok=True)
    else:
        # The list of copies is lost with the manifest. Ours are those that the store also holds by hash.
        for path in root.glob("tables/*.parquet"):
            if path.name not in copies and any(root.rglob(f"{digest(path.read_bytes())}.parquet")):
                path.unlink()
    write_changed(root / NAME, manifest.to_json())
    for name, file in copies.items():
        write_changed(root / "tables" / name, read_named(root / file))
