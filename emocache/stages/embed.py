"""`embed`: a vector for each region of a photo."""

from PIL import Image

from emocache.readers.photos import crop
from emocache.stages.contracts import Config, Row, Stage
from emocache.stages.network import ModelSettings, NetworkStage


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
    reads = ("pixels", "box")
    arrays = ("body",)

    def picture(self, row: Row) -> Image.Image:
        return crop(row["pixels"], row["box"])


class Embed(Stage):
    name = "embed"
    Settings = ModelSettings

    @classmethod
    def expand(cls, config: Config) -> list[Stage]:
        return [Context(config, cls.name), Body(config, cls.name)]
