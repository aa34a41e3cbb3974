"""`symmetry`: how far a face's edges are from their mirror image (Abd ElMaksoud et al. 2025)."""

import math

import numpy as np
import pyarrow as pa
from PIL import Image

from emocache.models.symmetry_bands import band
from emocache.stages.contracts import Row, RowStage
from emocache.stages.face_box import FACE, face_of

SIDE = 150
_SHARPEN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)


def edges_of(face: Image.Image) -> np.ndarray:
    """0 or 255 for each pixel of the face, resized to `SIDE`."""
    import cv2

    grey = np.asarray(face.convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    return cv2.Canny(cv2.filter2D(grey, -1, _SHARPEN), 100, 250)


def distance(face: Image.Image) -> float | None:
    """Between the left half's 0/1 edges and the mirrored right half's. None if the face has no edges."""
    edges = edges_of(face)
    if not edges.any():
        return None
    return math.sqrt(np.count_nonzero(edges[:, : SIDE // 2] != edges[:, : SIDE // 2 - 1 : -1]))


class Symmetry(RowStage):
    name = "symmetry"
    unit = "person"
    reads = FACE
    columns = {"distance": pa.float32(), "band": pa.string()}
    batch_size = 64
    seconds = 0.005
    for_faces = True

    def load(self) -> None:
        import cv2

        cv2.setNumThreads(self.runtime.threads)

    def compute(self, batch: list[Row]) -> list[Row]:
        values = [distance(face_of(row)) for row in batch]
        return [{"distance": value, "band": band(value)} for value in values]
