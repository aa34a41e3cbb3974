"""A run's scores on parts of a split: under each of its recipe's views, and by a column of any table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emocache.engine.settings import unknown
from emocache.train.loop import Trained
from emocache.train.metrics import plain_scores
from emocache.train.people import People


def values_of(people: People, column: str) -> np.ndarray:
    """Each person's value as text. `column` is one of `people`, or `TABLE.COLUMN`."""
    name, _, own = ("people", "", column) if column in people.table.column_names else column.rpartition(".")
    table = people.store.arrow(name or "people")
    columns = [field.name for field in table.schema if not pa.types.is_list(field.type)]
    if own not in columns:
        raise unknown(f"column of {name or 'people'} named", own, columns)
    on = "person_id" if "person_id" in table.column_names else "image_id"
    if on not in table.column_names:
        raise unknown("table of people or photos named", name, [])
    values = table[own].take(pc.index_in(people.table[on], table[on].combine_chunks()))
    return values.cast(pa.string()).fill_null("(none)").to_numpy()


def breakdown(trained: Trained, people: People, column: str) -> dict[str, dict[str, float | None]]:
    """The scores of each part, with its number of people as `scored`."""
    parts = {
        name: (people, replace(trained, recipe=view).predict(people))
        for name, view in trained.recipe.views().items()
    }
    values, predicted = values_of(people, column), trained.predict(people)
    for value in np.unique(values):
        parts[f"{column} {value}"] = people.take(values == value), predicted.take(values == value)
    return {
        name: plain_scores(who.targets, own, trained.task.single_label) | {"scored": len(who)}
        for name, (who, own) in parts.items()
    }
