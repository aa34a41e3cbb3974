"""Photos with no annotations. Their people are found later, by the `detect` stage."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from emocache.readers import paths
from emocache.readers.listing import Listing, assemble

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif")


def find_photos(top: Path) -> list[str]:
    return [name for name in paths.files(top) if name.lower().endswith(SUFFIXES)]


def list_photos(root: Path, image_ids: Sequence[str]) -> Listing:
    rows = pd.DataFrame({"image_id": list(image_ids), "labels": [()] * len(image_ids), "split": "test"})
    return replace(assemble("photos with no annotations", root, rows), boxed=False, notes=[])
