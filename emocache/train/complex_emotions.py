"""A complex emotion from the two likeliest basic ones (Talele and Jain 2025). It is a heuristic."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from emocache.errors import InputError
from emocache.train.emotion_names import BASIC, common, match, read_names
from emocache.train.people import Task

TABLE = Path(__file__).with_suffix(".csv")
MIN_RATIO = 0.25
COLUMNS = ["primary", "secondary", "complex", "intensity"]
HEURISTIC = "Complex emotions are a heuristic: two close scores may show the model's doubt, and not a blend."


def _read_pairs(path: str | Path, labels: Sequence[str]) -> dict[frozenset[str], str]:
    sheet = read_names(path, ("first", "second", "emotion"))
    cells, known = sheet.cells, {*BASIC, *map(common, labels)}
    first, second = cells["first"].map(common), cells["second"].map(common)
    for column, names in (("first", first), ("second", second)):
        sheet.refuse(~names.isin(known), column, f"is not a basic emotion. Choose from: {', '.join(labels)}")
    sheet.refuse(first == second, "second", "is paired with itself. Name two emotions, or remove the row")
    sheet.refuse(cells["emotion"] == "", "emotion", "names no emotion. Name one, or remove the row")
    pairs: dict[frozenset[str], str] = {}
    spellings = list(labels)
    for row, *pair, name in zip(cells.index, first, second, cells["emotion"], strict=True):
        spellings.append(match(name, spellings) or name)
        if (earlier := pairs.setdefault(frozenset(pair), spellings[-1])) != spellings[-1]:
            raise InputError(
                f"{path}, row {row}: {' and '.join(pair)} already make {earlier}. The order within a pair "
                "does not count, so keep one of the two rows."
            )
    return pairs


@dataclass(frozen=True)
class ComplexEmotions:
    labels: Sequence[str]
    """The basic emotions, in the order of the scores."""
    pairs: dict[frozenset[str], str]
    min_ratio: float
    """Of the second score to the first. Below it the first emotion stands alone."""

    @classmethod
    def read(
        cls, labels: Sequence[str], table: str | Path | None = None, min_ratio: float | None = None
    ) -> "ComplexEmotions":
        min_ratio = MIN_RATIO if min_ratio is None else min_ratio
        if not 0 <= min_ratio <= 1:
            raise InputError("--min-ratio must be from 0 to 1.")
        pairs, own = _read_pairs(table or TABLE, labels), set(map(common, labels))
        return cls(labels, {pair: name for pair, name in pairs.items() if pair <= own}, min_ratio)

    @classmethod
    def for_task(
        cls, task: Task, table: str | Path | None, min_ratio: float | None
    ) -> "ComplexEmotions | None":
        """None where the scores are not shares of one whole."""
        if task.single_label:
            return cls.read(task.labels, table, min_ratio)
        if table or min_ratio is not None:
            raise InputError("--complex-table and --min-ratio need a single-label run, such as face-cnn.")
        return None

    @property
    def names(self) -> list[str]:
        """The emotions that a pair can give, less the basic ones."""
        return sorted(set(self.pairs.values()).difference(self.labels))

    def of(self, scores: np.ndarray) -> pd.DataFrame:
        """`COLUMNS` for each row of probabilities. The intensity is the mean of the top two."""
        rows = []
        for own, (top, next_) in zip(scores, np.argsort(-scores, kind="stable")[:, :2], strict=True):
            primary, secondary = self.labels[top], self.labels[next_]
            blend = self.pairs.get(frozenset(map(common, (primary, secondary))), primary)
            alone = own[next_] < self.min_ratio * own[top]
            rows.append((primary, secondary, primary if alone else blend, (own[top] + own[next_]) / 2))
        return pd.DataFrame(rows, columns=COLUMNS)
