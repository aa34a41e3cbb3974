"""`scene`: Places365's classes and the SUN attributes, zero-shot from the cached photo vector."""

from typing import Any

import numpy as np
import pyarrow as pa

from emocache.models.pretrained import weights
from emocache.stages.contracts import Config, Row, RowStage


class Scene(RowStage):
    name = "scene"
    reads = ("context",)
    columns = {
        "indoor": pa.bool_(),
        "categories": pa.list_(pa.string()),
        "probabilities": pa.list_(pa.float32()),
        "attributes": pa.list_(pa.string()),
    }
    batch_size = 256
    seconds = 0.001

    def __init__(self, config: Config, group: str) -> None:
        super().__init__(config, group)
        self.model = self.encoder = weights.resolve(config.settings["embed"].model, "embed", config.pins)

    def identity(self) -> Any:
        return self.encoder.identity()

    def load(self) -> None:
        from emocache.models.pretrained.zero_shot import ZeroShotScenes

        self.scenes = ZeroShotScenes(self.encoder, self.runtime)

    def compute(self, batch: list[Row]) -> list[Row]:
        return self.scenes.describe(np.stack([row["context"] for row in batch]))
