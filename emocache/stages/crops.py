"""`crops`: resized pixels, for recipes that fine-tune a network. It runs only when it is named."""

import numpy as np
from PIL import Image

from emocache.readers.photos import crop
from emocache.stages.contracts import Config, Row, RowStage, Stage


class Pixels(RowStage):
    """A region stretched to a square: uint8, height by width by RGB."""

    default = False
    side: int
    batch_size = 32
    seconds = 0.01

    def __init__(self, config: Config, group: str) -> None:
        super().__init__(config, group)
        self.arrays, self.row_bytes = (self.name,), 3 * self.side**2

    def identity(self) -> dict[str, int]:
        return {"side": self.side}

    def compute(self, batch: list[Row]) -> list[Row]:
        regions = [crop(row["pixels"], row["box"]) if "box" in self.reads else row["pixels"] for row in batch]
        size = self.side, self.side
        return [{self.name: np.asarray(own.resize(size, Image.Resampling.BILINEAR))} for own in regions]


class ContextPixels(Pixels):
    name = "context_pixels"
    reads = ("pixels",)
    side = 224


class BodyPixels(Pixels):
    name = "body_pixels"
    unit = "person"
    reads = ("pixels", "box")
    side = 128


class Crops(Stage):
    name = "crops"

    @classmethod
    def expand(cls, config: Config) -> list[Stage]:
        return [ContextPixels(config, cls.name), BodyPixels(config, cls.name)]
