"""Hashes of users' files, remembered by size and times."""

import errno
import hashlib
import os
from pathlib import Path
from typing import Any

import xxhash

Pins = dict[str, dict[str, Any]]
"""What a store remembers of models and files, so that nothing upstream changes it unasked."""

_NO_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def file_stamp(path: str | Path) -> str | None:
    """Size and times. While they stay the same, a file is not read again. None if there is no such file."""
    try:
        stat = os.stat(path)  # noqa: PTH116 (a third of the time of Path.stat)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_FILE:
            raise
        return None
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def pin_file(path: Path, pins: Pins) -> str | None:
    """The file's hash. If it has gone, the hash that it had; None if it was never seen."""
    if path.is_file():
        stamp = file_stamp(path)
        if pins.get(str(path), {}).get("stamp") != stamp:
            pins[str(path)] = {"revision": hash_file(path), "stamp": stamp}
    return pins.get(str(path), {}).get("revision")
