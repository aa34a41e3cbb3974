"""One writer at a time. The system releases the lock when its holder dies."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from emocache.errors import EmocacheError, InputError
from emocache.store.files import TEMPORARY
from emocache.store.manifest import NAME

_LOCK, _HOLDER = ".emocache-lock", ".emocache-holder"


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Hold the store at `root`, making its folder if need be. A store that stays empty is removed again."""
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Give --store a folder.")
    is_new = not root.exists()
    entries = set() if is_new else {path.name for path in root.iterdir()} - {".DS_Store"}
    if entries and not entries & {NAME, _LOCK}:
        raise InputError(f"{root} holds other files and is not an emocache store. Give --store a new folder.")
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / _LOCK, thread_local=False)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        holder = (root / _HOLDER).read_text() if (root / _HOLDER).exists() else "another process"
        raise EmocacheError(f"{root} is being written by {holder}. Try again when that has ended.") from None
    try:
        (root / _HOLDER).write_text(f"process {os.getpid()} on {socket.gethostname()}")
        yield
    finally:
        (root / _HOLDER).unlink(missing_ok=True)
        unused = all(path.name.startswith((_LOCK, TEMPORARY)) for path in root.iterdir())
        if unused:
            (root / _LOCK).unlink(missing_ok=True)
        lock.release()
        if unused and is_new:
            with suppress(OSError):
                root.rmdir()
