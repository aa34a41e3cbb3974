"""Hashes of users' files, remembered by size and times."""

from pathlib import Path
from typing import Any

import xxhash

Pins = dict[str, dict[str, Any]]
"""What a store remembers of models and files, so that nothing upstream changes it unasked."""


def hash_file(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def pin_file(path: Path, pins: Pins) -> str | None:
    """The file's hash. If it has gone, the hash that it had; None if it was never seen."""
    if path.is_file():
        stat = path.stat()
        stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        if pins.get(str(path), {}).get("stamp") != stamp:
            pins[str(path)] = {"revision": hash_file(path), "stamp": stamp}
    return pins.get(str(path), {}).get("revision")
