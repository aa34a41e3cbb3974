"""`face-cnn`: Talele and Jain (2025). Basic emotions from grey faces of 48×48 pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from emocache.train.people import Batch, People
from emocache.train.recipe import Names
from emocache.train.recipes.faces import FaceRecipe, FaceSettings

PIXELS = "grey_face_pixels"


class FaceCnnSettings(FaceSettings):
    vectors: Names = []
    epochs: int = Field(16, ge=0)
    learning_rate: float = Field(3e-3, gt=0)


class FaceCnn(FaceRecipe):
    name = "face-cnn"
    Settings = FaceCnnSettings

    def __init__(self, settings: FaceCnnSettings) -> None:
        super().__init__(settings)
        self.arrays = [PIXELS, *settings.vectors]

    def feed(self, model: Any, people: People, training: bool) -> Callable[[np.ndarray], Batch]:
        def batch(indices: np.ndarray) -> Batch:
            own = people.batch(indices)
            return own | {"pixels": own[PIXELS]}

        return batch
