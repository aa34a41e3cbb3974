"""Scores and mistakes, from a run's saved predictions. The definitions are those of `evaluate`."""

from typing import Any

import numpy as np
import pyarrow as pa

from emocache.readers.listing import VAD
from emocache.report import charts
from emocache.report.catalogue import hot

MOST_CLASSES = 30
"""In a confusion matrix."""


def _mean(values: Any) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


class Scores:
    """Of the predictions for one split. Those of cross-validation are scored by fold, and averaged."""

    def __init__(self, table: pa.Table, labels: list[str], single_label: bool) -> None:
        self.all, self.labels, self.single_label = table, labels, single_label
        self.table = table.filter(table["labels"].is_valid())
        self.truth = hot(self.table["labels"].to_pylist(), labels)
        self.chosen = hot(self.table["predicted_labels"].to_pylist(), labels)
        self.scores = np.zeros(self.truth.shape)
        for at, label in enumerate(labels):
            self.scores[:, at] = self.table[f"score_{label}"].to_numpy()

    @staticmethod
    def _folds(table: pa.Table) -> list[np.ndarray]:
        folds = table["fold"].to_numpy() if "fold" in table.column_names else np.zeros(len(table))
        return [folds == fold for fold in np.unique(folds)]

    def _precisions(self, who: np.ndarray) -> list[float | None]:
        from sklearn.metrics import average_precision_score

        pairs = zip(self.truth[who].T, self.scores[who].T, strict=True)
        return [100 * average_precision_score(truth, own) if truth.any() else None for truth, own in pairs]

    def _vad_error(self, who: np.ndarray) -> float | None:
        errors = (abs(self.all[own].to_numpy() - self.all[f"predicted_{own}"].to_numpy())[who] for own in VAD)
        return _mean(_mean(own[~np.isnan(own)]) for own in errors)

    def _confusion(self) -> dict[str, Any] | None:
        if not self.single_label or len(self.labels) > MOST_CLASSES:
            return None
        counts = (self.truth.T.astype(float) @ self.chosen).astype(int)
        return charts.shares(self.labels, counts, self.truth.sum(0))

    def summary(self) -> dict[str, Any]:
        folds, right = self._folds(self.table), (self.truth & self.chosen).any(1)
        precisions = [self._precisions(who) for who in folds]
        return {
            "people": len(self.all),
            "map": _mean(map(_mean, precisions)),
            "accuracy": _mean(100 * right[who].mean() for who in folds) if self.single_label else None,
            "vad_error": _mean(map(self._vad_error, self._folds(self.all))),
            "by_label": {
                label: {"ap": _mean(own[at] for own in precisions), "share": 100 * self.truth[:, at].mean()}
                for at, label in enumerate(self.labels)
                if self.truth[:, at].any()
            },
            "confusion": self._confusion(),
        }

    def mistakes(self, most: int) -> list[dict[str, Any]]:
        """By the share of their labels that was predicted, and then by how unlikely those seemed."""
        hits, own = (self.truth & self.chosen).sum(1), np.maximum(self.truth.sum(1), 1)
        surprise = -(np.log(self.scores.clip(min=1e-300)) * self.truth).sum(1) / own
        right = hits > 0 if self.single_label else (self.truth == self.chosen).all(1)
        worst = [at for at in np.lexsort([-surprise, hits / own]) if not right[at]][:most]

        kinds = {"missed": self.truth & ~self.chosen, "wrong": self.chosen & ~self.truth}

        def scored(at: int, has: np.ndarray) -> list[tuple[str, float]]:
            ranked = np.argsort(-self.scores[at], kind="stable")
            return [(self.labels[own], float(self.scores[at, own])) for own in ranked if has[at, own]]

        return [
            {name: self.table[name][at].as_py() for name in ("person_id", "image_id")}
            | {name: scored(at, has) for name, has in kinds.items()}
            for at in worst
        ]
