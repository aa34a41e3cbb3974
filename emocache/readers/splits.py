"""Names of the splits, and the seeded split for data that lack one."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash

SPLITS = ("train", "val", "test")
NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
HELD_OUT = 0.1
_IN_NAME = re.compile(f"(?<![a-z])({'|'.join(NAMES)})(?![a-z])")


def of_fer2013(names: pd.Series) -> pd.Series:
    """Splits from their names in lower case, FER2013's too. Its public test is val beside its private one."""
    public = "val" if names.eq("privatetest").any() else "test"
    return names.map(NAMES | {"publictest": public, "privatetest": "test"})


def of_file(path: Path) -> str | None:
    """The split in a name such as `labels_train.csv`."""
    words = _IN_NAME.findall(path.name.lower())
    return NAMES[words[0]] if len(words) == 1 else None


def families(paths: list[Path]) -> list[list[Path]]:
    """The files, with those together whose names differ only in the split."""
    found: dict[Path, list[Path]] = {}
    for path in paths:
        pattern = path.with_name(_IN_NAME.sub("*", path.name.lower())) if of_file(path) else path
        found.setdefault(pattern, []).append(path)
    return list(found.values())


def complete(people: pd.DataFrame, pictures: Mapping[str, str] | None = None) -> tuple[pd.Series, list[str]]:
    """Everybody's split, and notes on what was made up.

    A draw depends on the group's or photo's name alone, so adding photos moves nobody. `pictures` gives
    photos other names to draw by.
    """
    split = people["split"].copy()
    blank, has_val = split.isna(), (split == "val").any()
    if has_val and not blank.any():
        return split, []
    photo = people["image_id"].map(pictures) if pictures else people["image_id"]
    unit = people["group"].fillna(_least(people["group"], photo))
    by = "group" if unit.notna().any() else "picture" if pictures else "photo"
    unit = unit.fillna(photo)
    draw = pd.Series([xxhash.xxh64_intdigest(name.encode()) / 2**64 for name in unit.tolist()], unit.index)
    notes = []
    if blank.all():
        split[:] = np.select([draw < HELD_OUT, draw < 2 * HELD_OUT], ["val", "test"], "train")
        drawn = blank
        notes.append(f"No split was given, so a seeded one was made by {by}: about 80/10/10.")
    else:
        if blank.any():
            split = split.fillna(_least(split, unit)).fillna("train")
            notes.append(f"{blank.sum():,} people had no split: they join their {by}'s, or else train.")
        drawn = (split == "train") & (not has_val)
        if (held_out := drawn & (draw < HELD_OUT)).any():
            split[held_out] = "val"
            notes.append(f"No val split was given, so a seeded tenth of train was held out, by {by}.")
    if drawn.any() and not (split == "train").any():
        split[drawn & (draw == draw[drawn].max())] = "train"
    return split, notes


def _least(values: pd.Series, by: pd.Series) -> pd.Series:
    """For each row, the least value among the rows that share its key, whatever their order."""
    return values.sort_values().groupby(by).transform("first")
