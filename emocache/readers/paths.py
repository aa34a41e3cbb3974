"""Files under DATA, and the many ways in which a table spells a photo's path."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

_CLUTTER = (".", "~$", "__MACOSX", "@eaDir")


def walk(top: Path, depth: int | None = None) -> Iterator[tuple[str, list[str]]]:
    """Each folder down to `depth`, as its prefix under `top` ("" or "a/b/") and its files' names.

    Symlinks are followed, except in a circle. Clutter and emocache stores are left out.
    """
    for folder, folders, names in os.walk(top, followlinks=True):
        here = Path(folder)
        parts = here.relative_to(top).parts
        circle = here.is_symlink() and any(here.samefile(above) for above in here.parents)
        if circle or (parts and "store.json" in names):
            folders.clear()
            continue
        folders[:] = [] if len(parts) == depth else _tidy(folders)
        yield "".join(f"{part}/" for part in parts), _tidy(names)


def files(top: Path, depth: int | None = None) -> list[str]:
    return [prefix + name for prefix, names in walk(top, depth) for name in names]


def clean(path: str) -> str:
    """The path with forward slashes and no needless parts."""
    return posixpath.normpath(path.strip().replace("\\", "/"))


def fold(path: str) -> str:
    """The path as Windows and macOS compare it: blind to case and to how accents are encoded."""
    return unicodedata.normalize("NFC", path).casefold()


def matches(names: Iterable[str], paths: Iterable[str]) -> dict[str, list[str]]:
    """For each name, the paths that it could mean.

    Those are the path that it is, or else those that end with it, or else the longest that it ends with.
    """
    whole: dict[str, list[str]] = defaultdict(list)
    endings: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        first, *rest = _endings(path)
        whole[first].append(path)
        for ending in rest:
            endings[ending].append(path)
    found = {}
    for name in names:
        first, *rest = _endings(name)
        options = whole.get(first) or endings.get(first) or next((whole[e] for e in rest if e in whole), [])
        found[name] = [name] if name in options else options
    return found


def _endings(path: str) -> list[str]:
    parts = fold(path).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _tidy(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(_CLUTTER))
