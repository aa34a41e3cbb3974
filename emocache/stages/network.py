"""What the stages that run a pretrained network share."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from emocache.models.pretrained import weights
from emocache.models.pretrained.records import Kind, Model
from emocache.stages.contracts import Config, RowStage, Settings

if TYPE_CHECKING:
    from emocache.models.pretrained.runtime import Runtime


class ModelSettings(Settings):
    model: str


@lru_cache(maxsize=1)
def _load(model: Model, runtime: "Runtime") -> Any:
    return model.load(runtime)


class NetworkStage(RowStage):
    kind: Kind
    model: Model
    network: Any

    def __init__(self, config: Config, group: str) -> None:
        super().__init__(config, group)
        self.model = self.choose_model()
        self.seconds = self.model.seconds

    def choose_model(self) -> Model:
        return weights.resolve(self.settings.model, self.kind, self.config.pins)

    def identity(self) -> Any:
        return {"model": self.model.identity(), "precision": self.config.settings["runtime"].precision}

    def check(self) -> None:
        weights.fetch(self.model)

    def load(self) -> None:
        self.network = _load(self.model, self.runtime)
        self.batch_size = getattr(self.network, "batch_size", self.batch_size)
