"""`embed`: a vector for each region of a photo."""

from collections.abc import Sequence

from PIL import Image

from emocache.models.pretrained import weights
from emocache.models.pretrained.records import Model
from emocache.readers.photos import crop
from emocache.stages.contracts import Config, Row, Stage
from emocache.stages.face_box import SIDES
from emocache.stages.network import ModelName, ModelSettings, NetworkStage, UserPath


class Region(NetworkStage):
    kind = "embed"
    row_bytes = 3300

    def picture(self, row: Row) -> Image.Image:
        raise NotImplementedError

    def compute(self, batch: list[Row]) -> list[Row]:
        vectors = self.network.embed([self.picture(row) for row in batch])
        return [{self.name: vector} for vector in vectors]


class Context(Region):
    name = "context"
    reads = ("pixels",)
    arrays = ("context",)

    def picture(self, row: Row) -> Image.Image:
        return row["pixels"]


class Body(Region):
    name = "body"
    unit = "person"
    reads: Sequence[str] = ("pixels", "box")
    arrays = ("body",)

    def choose_model(self) -> Model:
        name, local = self.settings.body_model, self.settings.body_weights
        if not (name or local):
            return super().choose_model()
        return weights.resolve(name or self.settings.model, self.kind, self.config.pins, local)

    def picture(self, row: Row) -> Image.Image:
        return crop(row["pixels"], row["box"])


class Face(Body):
    name = "face"
    reads = ("pixels", *(f"face_box.{side}" for side in SIDES))
    arrays = ("face",)

    def picture(self, row: Row) -> Image.Image:
        """A detector's box cuts off the chin, the hair and the tilt of the head, so a margin is added."""
        x1, y1, x2, y2 = (row[f"face_box.{side}"] for side in SIDES)
        margin = (x2 - x1) // 4
        return crop(row["pixels"], (x1 - margin, y1 - margin, x2 + margin, y2 + margin))


class EmbedSettings(ModelSettings):
    body_model: ModelName | None = None
    """For people, if not `model`."""
    body_weights: UserPath | None = None


class Embed(Stage):
    name = "embed"
    Settings = EmbedSettings

    @classmethod
    def expand(cls, config: Config) -> list[Stage]:
        return [region(config, cls.name) for region in (Context, Body, Face)]
