"""Telling, without parsing DATA, that `ingest` would give the tables that the store already has."""

import os
from pathlib import Path

from emocache import readers
from emocache.engine import ingest
from emocache.errors import DamageError
from emocache.models.pretrained.pins import file_stamp
from emocache.readers import paths, sheets
from emocache.store.files import digest, digest_values, is_sound, read_table
from emocache.store.manifest import Manifest

_ANNOTATIONS = (*sheets.SUFFIXES, ".mat")


def data_signature(data: Path, faces: bool) -> str:
    """A hash of the names in or beside DATA, its annotation files' stamps, and the code that reads them.

    Take it before reading, so that an edit made meanwhile is seen by the next run.
    """
    top, depth = (data, None) if data.is_dir() else (data.parent, 0)
    names = paths.files(top, depth)
    stamps = [file_stamp(top / name) for name in names if name.lower().endswith(_ANNOTATIONS)]
    modules = [*sorted(Path(readers.__file__).parent.glob("*.py")), Path(ingest.__file__)]
    code = [digest(module.read_bytes()) for module in modules]
    return digest_values(
        str(data.absolute()), faces, data.is_file() and file_stamp(data), names, stamps, code
    )


def _may_look_elsewhere(manifest: Manifest) -> bool:
    """Whether files that the signature does not cover could change the listing."""
    facts, data = manifest.ingest, Path(str(manifest.data))
    # FER+ joins its votes to faces in neighbouring folders, and readers search for absent photos.
    is_covered = Path(facts["root"]).is_relative_to(data) and facts["absent"] < facts["photos"]
    return facts["form"].startswith("FER+") or bool(facts["absent"] and not is_covered)


def is_unchanged(store: Path, manifest: Manifest, signature: str) -> bool:
    try:
        files = read_table(store / manifest.tables["_files"])
    except (KeyError, DamageError):
        return False
    if (files.schema.metadata or {}).get(ingest.SIGNATURE) != signature.encode():
        return False
    tables = [manifest.tables[name] for name in ingest.INGESTED if name in manifest.tables]
    if _may_look_elsewhere(manifest) or not all(is_sound(store / table) for table in tables):
        return False
    root, stamps = (
        manifest.ingest["root"],
        zip(*files.select(["image_id", "stamp"]).to_pydict().values(), strict=True),
    )
    return manifest.ingest["embedded"] or all(
        file_stamp(os.path.join(root, image_id)) == stamp  # noqa: PTH118
        for image_id, stamp in stamps
    )
