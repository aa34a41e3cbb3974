"""CSV that is safe to open in a spreadsheet."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Some spreadsheets also start a cell after a semicolon or a tab. Plain numbers are no formula.
_NUMBER = r"[\d.]+(?:[eE][+-]?\d+)?"
_FORMULA = re.compile(rf"(^|[;\t\r\n])(?= *[=+@-])(?![+-]{_NUMBER}(?:;[+-]?{_NUMBER})*\Z)")


def _as_text(cell: object) -> object:
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell


def to_csv(rows: "pd.DataFrame", header: bool = True) -> bytes:
    """UTF-8, with a quote mark before any text that a spreadsheet would run as a formula."""
    cells = rows.copy(deep=False)
    for name in rows.select_dtypes(exclude=["number", "bool"]):
        cells[name] = rows[name].astype(object).map(_as_text)
    return cells.rename(columns=_as_text).to_csv(index=False, header=header, lineterminator="\r\n").encode()
