"""Emotions as different data sets spell them, and users' tables of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from emocache.errors import InputError
from emocache.readers.sheets import Sheet, key, read_sheet

BASIC = {
    "angry": ("anger",),
    "contempt": ("contemptuous",),
    "disgust": ("disgusted",),
    "fear": ("fearful", "afraid"),
    "happy": ("happiness", "joy"),
    "neutral": (),
    "sad": ("sadness",),
    "surprise": ("surprised",),
}
_COMMON = {other: name for name, others in BASIC.items() for other in others}


def common(name: str) -> str:
    """What all spellings of an emotion have in common."""
    return _COMMON.get(key(name), key(name))


def match(name: str, choices: Iterable[str]) -> str | None:
    """The choice that is `name`, or else the first that is another spelling of it."""
    same = [choice for choice in choices if common(choice) == common(name)]
    return name if name in same else next(iter(same), None)


def read_names(path: str | Path, columns: Sequence[str]) -> Sheet:
    """A user's table, which must have `columns`."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file. Give a table with the columns {', '.join(columns)}.")
    sheet = read_sheet(Path(path), columns)
    if lacking := [name for name in columns if name not in sheet.titles]:
        raise InputError(f"{path} has no column named {lacking[0]}. It needs {', '.join(columns)}.")
    return sheet
