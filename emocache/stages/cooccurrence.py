"""`cooccurrence`: how labels and words go together in the training split."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from emocache.stages.contracts import CorpusStage, Settings
from emocache.text import counts


def pairs(table: pa.Table, first: str, second: str) -> list[tuple[Any, Any]]:
    return list(zip(table[first].to_pylist(), table[second].to_pylist(), strict=True))


class CooccurrenceSettings(Settings):
    threshold: float = Field(0.2, ge=0, le=1)
    window: int = Field(3, ge=2)


class Cooccurrence(CorpusStage):
    name = "cooccurrence"
    reads = ("people.image_id", "people.labels", "labels.label", "words.words", "word_vectors")
    tables = ("label_cooccurrence", "word_emotion", "word_word")
    Settings = CooccurrenceSettings

    def fit(self, tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
        labels = tables["labels"]["label"].to_pylist()
        people = [(photo, own or []) for photo, own in pairs(tables["people"], "image_id", "labels")]
        words = dict(pairs(tables["words"], "image_id", "words"))
        vectors = tables["word_vectors"]
        row = {word: index for index, word in enumerate(vectors["word"].to_pylist())}
        label_vectors = np.array([vectors["values"][row[label]].as_py() for label in labels], np.float32)
        return {
            "label_cooccurrence": counts.label_cooccurrence(
                labels, [own for _, own in people], label_vectors, self.settings.threshold
            ),
            "word_emotion": counts.word_emotion(words, people, labels),
            "word_word": counts.word_word(words, people, self.settings.window),
        }
