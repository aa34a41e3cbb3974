"""`word_vectors`: a vector for every graph node and every label."""

from typing import Any

from emocache.stages.contracts import Row
from emocache.stages.network import ModelSettings, NetworkStage


class WordVectors(NetworkStage):
    name = "word_vectors"
    kind = "word_vectors"
    unit = "word"
    # A `words` entry without a dot is the word itself: "none" stands in for a caption with no valid word.
    words = (
        "labels.label",
        "lexicon.word",
        "lexicon.moods",
        "lexicon.related",
        "lexicon.second_related",
        "none",
    )
    reads = ("word",)
    arrays = ("word_vectors",)
    Settings = ModelSettings
    batch_size = 1024
    row_bytes = 1700

    def identity(self) -> Any:
        return {"model": self.model.identity()}

    def compute(self, batch: list[Row]) -> list[Row]:
        return [{"word_vectors": vector} for vector in self.network.vectors([row["word"] for row in batch])]
