"""`caption`: one sentence a photo, from a network or from the user's file."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import field_validator

from emocache.models.pretrained.weights import pin_file
from emocache.readers.captions import read_captions
from emocache.stages.contracts import Config, CorpusStage, Row, Stage
from emocache.stages.network import ModelSettings, NetworkStage


class CaptionSettings(ModelSettings):
    file: Path | None = None

    @field_validator("file")
    @classmethod
    def _absolute(cls, file: Path | None) -> Path | None:
        return file and file.expanduser().absolute()


class Caption(NetworkStage):
    name = "caption"
    kind = "caption"
    reads = ("pixels",)
    columns = {"caption": pa.string()}
    Settings = CaptionSettings

    @classmethod
    def expand(cls, config: Config) -> list[Stage]:
        return [(GivenCaptions if config.settings[cls.name].file else cls)(config, cls.name)]

    def compute(self, batch: list[Row]) -> list[Row]:
        return [{"caption": text} for text in self.network.caption([row["pixels"] for row in batch])]


class GivenCaptions(CorpusStage):
    name = "caption"
    reads = ("images.image_id",)
    tables = ("caption",)

    def identity(self) -> Any:
        return {"file": pin_file(self.settings.file, self.config.pins)}

    def fit(self, tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
        captions = read_captions(self.settings.file, tables["images"]["image_id"].to_pylist())
        ids = sorted(captions)
        return {"caption": pa.table({"image_id": ids, "caption": [captions[id_] for id_ in ids]})}
