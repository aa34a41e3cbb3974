"""Stages that make arrays from raw pixels."""

import numpy as np

from emocache.stages.contracts import RowStage, Settings


class Colours(RowStage):
    name = "colours"
    reads = ("pixels",)
    arrays = ("colours",)
    batch_size = 256
    seconds = 0.0001

    class Settings(Settings):
        gain: float = 1.0

    def compute(self, batch):
        return [
            {"colours": np.asarray(row["pixels"], np.float32)[0].ravel() * self.settings.gain}
            for row in batch
        ]


class Corner(RowStage):
    """A map, which people in boxes that start at x1 = 1 do not have."""

    name = "corner"
    unit = "person"
    reads = ("pixels", "box")
    arrays = ("corner",)
    batch_size = 256
    seconds = 0.0001

    def compute(self, batch):
        return [
            None if row["box"][0] == 1 else {"corner": np.asarray(row["pixels"])[2:, 2:]} for row in batch
        ]
