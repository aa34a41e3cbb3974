"""`half-face`: Abd ElMaksoud et al. (2025). Full faces first, then several emotions from half a face."""

import zlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field

from emocache.api import Store
from emocache.train.people import Batch, People, Task
from emocache.train.recipe import Recipe
from emocache.train.recipes.faces import FaceRecipe, FaceSettings

HALVES = ("left_half_pixels", "right_half_pixels")


class HalfFaceSettings(FaceSettings):
    strategy: Literal["full", "left", "right", "mixed", "both"] | None = None
    """What it learns from. By default full faces where each has one label, and otherwise both halves."""
    side: Literal["left", "right", "mixed"] | None = None
    """The one half that it predicts from. By default the side that it learnt from, or mixed."""
    epochs: int = Field(10, ge=0)
    batch_size: int = Field(64, ge=2)


class HalfFace(FaceRecipe):
    """A row is always a whole face, so its two halves can never fall into different splits or folds."""

    name = "half-face"
    Settings = HalfFaceSettings

    def __init__(self, settings: HalfFaceSettings) -> None:
        super().__init__(settings)
        self.arrays = ["face_pixels"] if settings.strategy == "full" else HALVES

    def for_store(self, store: Store) -> Recipe:
        if self.settings.strategy:
            return self
        people = self.people(store, "train", store.labels).annotated()
        first_stage = len(people) and Task.of(people, [], self.settings.single_label).single_label
        return self.changed(strategy="full" if first_stage else "both")

    def views(self) -> dict[str, Recipe]:
        sides = () if self.settings.strategy == "full" else ("left", "right")
        return {f"{side} half": self.changed(side=side) for side in sides}

    def feed(self, model: Any, people: People, training: bool) -> Callable[[np.ndarray], Batch]:
        strategy = self.settings.strategy
        if not training and strategy != "full":
            strategy = self.settings.side or ("mixed" if strategy == "both" else strategy)

        def batch(indices: np.ndarray) -> Batch:
            if strategy == "full":
                own = people.batch(indices)
                return own | {"pixels": own.pop("face_pixels")}
            own = people.batch(np.tile(indices, 2) if strategy == "both" else indices)
            if strategy == "both":
                right = np.arange(2 * len(indices)) >= len(indices)
            elif strategy == "mixed":
                right = np.array([zlib.crc32(id_.encode()) % 2 == 1 for id_ in own["person_id"]])
            else:
                right = np.full(len(indices), strategy == "right")
            lefts, rights = map(own.pop, HALVES)
            return own | {"pixels": torch.where(torch.from_numpy(right).view(-1, 1, 1, 1), rights, lefts)}

        return batch
