"""`proximity`: how near each person is to the camera, and to the nearest other person."""

import math

import numpy as np
import pyarrow as pa

from emocache.stages.contracts import Row, RowStage


def position(box: list[int], depth: np.ndarray, width: int, height: int) -> tuple[float, float, float]:
    """The box's centre as shares of the photo's longer side, and the median depth of its middle half."""
    x1, y1, x2, y2 = box

    def middle(low: int, high: int, scale: float) -> slice:
        quarter = (high - low) / 4
        return slice(math.floor((low + quarter) * scale), math.ceil((high - quarter) * scale))

    cells = depth[middle(y1, y2, depth.shape[0] / height), middle(x1, x2, depth.shape[1] / width)]
    side = max(width, height)
    return (x1 + x2) / 2 / side, (y1 + y2) / 2 / side, float(np.median(cells.astype(np.float32)))


class Proximity(RowStage):
    name = "proximity"
    unit = "person"
    reads = ("depth", "box", "boxes", "images.width", "images.height")
    columns = {"depth": pa.float32(), "distance": pa.float32(), "others": pa.int32()}
    batch_size = 256
    seconds = 0.001

    def compute(self, batch: list[Row]) -> list[Row]:
        results = []
        for row in batch:
            photo = row["depth"], row["images.width"], row["images.height"]
            own = position(row["box"], *photo)
            gaps = [math.dist(own, position(box, *photo)) for box in row["boxes"] if box != row["box"]]
            results.append({"depth": own[2], "distance": min(gaps, default=None), "others": len(gaps)})
        return results
