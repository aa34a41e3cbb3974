"""`depth`: relative inverse depth over the whole photo, from 0 (farthest) to 1 (nearest)."""

import numpy as np

from emocache.stages.contracts import Row
from emocache.stages.network import ModelSettings, NetworkStage


class Depth(NetworkStage):
    name = "depth"
    kind = "depth"
    reads = ("pixels",)
    arrays = ("depth",)
    Settings = ModelSettings
    row_bytes = 8400

    def compute(self, batch: list[Row]) -> list[Row]:
        maps = self.network.depth([row["pixels"] for row in batch])
        return [{"depth": ((one - one.min()) / (np.ptp(one) or 1)).astype(np.float16)} for one in maps]
