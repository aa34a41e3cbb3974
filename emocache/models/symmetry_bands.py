"""The bands and statistics of symmetry distances. `status` shows them, so nothing heavy is imported."""

import statistics
from collections import Counter
from collections.abc import Callable
from typing import Any

import pyarrow as pa

BANDS = ("0-10", "10-20", "20-30", "30-40", "40-50", "50+")
"""Each holds its lower bound."""


def band(value: float | None) -> str | None:
    return None if value is None else BANDS[min(int(value // 10), len(BANDS) - 1)]


def summarise(table: pa.Table) -> dict[str, Any]:
    """The paper's statistics of a `symmetry` table. Of several modes, the least is given."""
    values = sorted(table["distance"].drop_null().to_pylist())
    measures: dict[str, Callable[[list[float]], float]] = {
        "mean": statistics.fmean,
        "median": statistics.median,
        "mode": statistics.mode,
        "min": min,
        "max": max,
    }
    counts = Counter(table["band"].to_pylist())
    return {
        "faces": len(values),
        "blank": len(table) - len(values),
        **{name: of(values) if values else None for name, of in measures.items()},
        "bands": {name: counts[name] for name in BANDS},
    }
