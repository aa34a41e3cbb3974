"""Predictions drawn on their photos."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from emocache.errors import InputError
from emocache.readers.photos import decode

COLOURS = ("#ffd60a", "#64d2ff", "#ff9f0a", "#5fe37d", "#ff8fab", "#d0b3ff")
LEAST_SIDE, MOST_LINES, LINES_A_PHOTO = 640, 4, 16
DRAWN = ".emotions.jpg"
Box = Sequence[float]


def likeliest(person: pd.Series, most: int) -> list[str]:
    """The predicted labels with their scores, best first; or the best label, if none is predicted."""
    scores = {name.removeprefix("score_"): own for name, own in person.items() if name.startswith("score_")}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    chosen = [label for label in ranked if label in person["labels"]] or ranked[:1]
    return [f"{label} {scores[label]:.2f}" for label in chosen[:most]]


def _overlap(one: Box, other: Box) -> float:
    width, height = (min(one[at + 2], other[at + 2]) - max(one[at], other[at]) for at in (0, 1))
    return max(width, 0) * max(height, 0)


def place(box: Box, width: float, height: float, photo: tuple[int, int], taken: Sequence[Box]) -> Box:
    """Where a caption touches its box, stays in the photo and covers the least of `taken`."""
    x1, y1, x2, y2 = box
    places = []
    for top, left in itertools.product((y1 - height, y2, y2 - height, y1), (x1, x2 - width)):
        left, top = max(0, min(left, photo[0] - width)), max(0, min(top, photo[1] - height))
        places.append((left, top, left + width, top + height))
    head = (x1, y1, x2, y1 + (y2 - y1) / 3)
    return min(places, key=lambda own: (sum(_overlap(own, other) for other in taken), _overlap(own, head)))


def annotate(photo: Image.Image, people: pd.DataFrame) -> Image.Image:
    """Small photos are enlarged, so that the text can be read. In a crowd, captions are shorter."""
    scale = max(1, LEAST_SIDE / max(photo.size))
    photo = photo.resize((round(photo.width * scale), round(photo.height * scale)))
    pen, size = ImageDraw.Draw(photo), max(photo.size) // 45
    font, line = ImageFont.load_default(size), max(2, size // 6)
    boxes = (people[["x1", "y1", "x2", "y2"]].to_numpy(float) * scale).tolist()
    for box, colour in zip(boxes, itertools.cycle(COLOURS)):
        pen.rectangle(box, outline=colour, width=line)
    most, taken = max(1, min(MOST_LINES, LINES_A_PHOTO // len(people))), list[Box]()
    for box, (_, person), colour in zip(boxes, people.iterrows(), itertools.cycle(COLOURS)):
        text = "\n".join(likeliest(person, most)) or f"valence {person['valence']:.1f}"
        *_, width, height = pen.multiline_textbbox((0, 0), text, font)
        taken.append(place(box, width + 2 * line, height + 3 * line, photo.size, taken))
        pen.rectangle(taken[-1], colour)
        pen.multiline_text((taken[-1][0] + line, taken[-1][1] + line), text, "black", font)
    return photo


def draw(people: pd.DataFrame, folder: Path) -> list[Path]:
    """Write `NAME.emotions.jpg` for each photo, in the same layout of folders, and return the paths."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --draw a folder.")
    photos = {name: Path(name).resolve() for name in people["photo"]}
    top = os.path.commonpath([path.parent for path in photos.values()] or [Path()])
    written = []
    for name, own in people.groupby("photo"):
        target = folder / f"{photos[name].relative_to(top)}{DRAWN}"
        target.parent.mkdir(parents=True, exist_ok=True)
        annotate(decode(photos[name].read_bytes()), own).save(target, quality=90)
        written.append(target)
    return written
