"""Scores with their baselines and intervals. Photos are resampled, since people in one photo are alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emocache.train.metrics import Definition, measure, number
from emocache.train.people import People, Task
from emocache.train.predictions import Predictions

MEANS_OVER_LABELS = ("map", "f1")
"""Resamples lose rare labels, which score low, so these come out higher than the score itself."""


def interval(values: np.ndarray, recentre: bool = False) -> list[float] | None:
    """The central 95% of the resamples in which a score is defined. The first value is the score itself."""
    defined = values[1:][~np.isnan(values[1:])]
    if not len(defined):
        return None
    if recentre:
        defined = np.clip(defined - np.median(defined) + values[0], 0, 100)
    return np.percentile(defined, [2.5, 97.5]).tolist()


@dataclass(frozen=True)
class Bootstrap:
    task: Task
    resamples: int
    definition: Definition

    def weights(self, people: People) -> np.ndarray:
        """A column of ones, then how often each person's picture is drawn in each resample."""
        names, picture = np.unique(people.pictures, return_inverse=True)
        count, random = len(names), np.random.default_rng(0)
        drawn = np.ones((1 + self.resamples, count), np.float32)
        # One picture would be drawn every time, and give an interval of no width.
        if count == 1:
            return drawn[:1].T[picture]
        for row in drawn[1:]:
            row[:] = np.bincount(random.integers(count, size=count), minlength=count)
        return np.ascontiguousarray(drawn.T)[picture]

    def _measure(self, people: People, predicted: Predictions, weights: np.ndarray) -> tuple[dict, dict]:
        return measure(people.targets, predicted, self.task.single_label, weights, self.definition)

    def scores(self, people: People, predicted: Predictions) -> dict[str, Any]:
        weights = self.weights(people)
        overall, by_label = self._measure(people, predicted, weights)
        constant = Predictions.constant(self.task, len(people))
        baseline, label_baseline = self._measure(people, constant, weights[:, :1])
        positives = people.targets["labels"].sum(0)
        return {
            **{name: number(values[0]) for name, values in overall.items()},
            "scored": len(people),
            "intervals": {name: interval(own, name in MEANS_OVER_LABELS) for name, own in overall.items()},
            "baseline": {name: number(values[0]) for name, values in baseline.items()},
            "labels": {
                label: {
                    "positives": int(positives[at]),
                    "ap": number(by_label["ap"][at, 0]),
                    "interval": interval(by_label["ap"][at]),
                    "baseline": number(label_baseline["ap"][at, 0]),
                    "f1": number(by_label["f1"][at, 0]),
                }
                for at, label in enumerate(people.labels)
            },
        }

    def compare(self, people: People, ours: Predictions, theirs: Predictions) -> dict[str, Any]:
        """Both on the same resamples. A difference is ours less theirs."""
        weights = self.weights(people)
        first, second = (self._measure(people, own, weights)[0] for own in (ours, theirs))
        return {
            name: {
                "this": number(first[name][0]),
                "other": number(second[name][0]),
                "difference": number(first[name][0] - second[name][0]),
                "interval": interval(first[name] - second[name]),
            }
            for name in first
        }
