"""Predictions drawn on their photos."""

import os
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from emocache.errors import InputError
from emocache.readers.photos import decode

COLOURS = ("#ffd60a", "#64d2ff", "#ff9f0a", "#5fe37d", "#ff8fab", "#d0b3ff")
LEAST_SIDE, MOST_LINES = 640, 4


def likeliest(person: pd.Series, most: int) -> list[str]:
    """The predicted labels with their scores, best first; or the best label, if none is predicted."""
    scores = {name.removeprefix("score_"): own for name, own in person.items() if name.startswith("score_")}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    chosen = [label for label in ranked if label in person["labels"]] or ranked[:1]
    return [f"{label} {scores[label]:.2f}" for label in chosen[:most]]


def annotate(photo: Image.Image, people: pd.DataFrame) -> Image.Image:
    """Small photos are enlarged, so that the text can be read."""
    scale = max(1, LEAST_SIDE / max(photo.size))
    photo = photo.resize((round(photo.width * scale), round(photo.height * scale)))
    pen, size = ImageDraw.Draw(photo), max(photo.size) // 45
    font, line = ImageFont.load_default(size), max(2, size // 6)
    boxes = (people[["x1", "y1", "x2", "y2"]].to_numpy(float) * scale).tolist()
    for index, box in enumerate(boxes):
        pen.rectangle(box, outline=COLOURS[index % len(COLOURS)], width=line)
    for index, (box, (_, person)) in enumerate(zip(boxes, people.iterrows(), strict=True)):
        text = "\n".join(likeliest(person, MOST_LINES)) or f"valence {person['valence']:.1f}"
        *_, width, height = pen.multiline_textbbox((0, 0), text, font)
        width, height = width + 2 * line, height + 3 * line
        left = max(0, min(box[0], photo.width - width))
        top = box[1] - height if box[1] >= height else max(0, min(box[3], photo.height) - height)
        pen.rectangle((left, top, left + width, top + height), COLOURS[index % len(COLOURS)])
        pen.multiline_text((left + line, top + line), text, "black", font)
    return photo


def draw(people: pd.DataFrame, folder: Path) -> list[Path]:
    """Write `NAME.emotions.jpg` for each photo, in the same layout of folders, and return the paths."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --draw a folder.")
    photos = {name: Path(name).resolve() for name in people["photo"]}
    top = os.path.commonpath([path.parent for path in photos.values()] or [Path()])
    written = []
    for name, own in people.groupby("photo"):
        target = folder / f"{photos[name].relative_to(top)}.emotions.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        annotate(decode(photos[name].read_bytes()), own).save(target, quality=90)
        written.append(target)
    return written
