"""`caption`: one sentence a photo, from a network or from the user's file."""

from typing import Any

import pyarrow as pa

from emocache.errors import InputError
from emocache.models.pretrained.pins import pin_file
from emocache.readers.captions import read_captions
from emocache.stages.contracts import Config, CorpusStage, Row, Stage
from emocache.stages.network import ModelSettings, NetworkStage, UserPath


class CaptionSettings(ModelSettings):
    file: UserPath | None = None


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
        return "a file"

    def given(self) -> str:
        if not (content := pin_file(self.settings.file, self.config.pins)):
            raise InputError(f"{self.settings.file} does not exist.")
        return content

    def fit(self, tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
        captions = read_captions(self.settings.file, tables["images"]["image_id"].to_pylist())
        ids = sorted(captions)
        return {"caption": pa.table({"image_id": ids, "caption": [captions[id_] for id_ in ids]})}
