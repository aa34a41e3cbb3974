"""CSV, TSV, xlsx and Parquet files as cells of text, and those cells as numbers."""

import csv
import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from emocache.errors import InputError

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
# Names of the column that holds a photo's path, best first.
IMAGE = (
    *("image", "imagepath", "imgpath", "filepath", "path", "filename", "imagefile", "imagename"),
    *("file", "photo", "img", "imageid"),
)
MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "\\n", "-", "–", "—")
_HEADER_ROWS = 30
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?"

Rows = Iterator[Sequence[str]]


class OtherTable(InputError):
    """A sound table that lists no photos."""


@dataclass(frozen=True)
class Sheet:
    """A table's cells as trimmed text. Columns are named by `key`; the index is the row's number."""

    path: Path
    cells: pd.DataFrame
    titles: dict[str, str]

    def find(self, *names: str) -> str | None:
        return next((name for name in names if name in self.titles), None)

    def refuse(self, bad: pd.Series, column: str, problem: str) -> None:
        """Raise for the first cell of the column at which `bad` is true."""
        if bad.any():
            row = bad.idxmax()
            cell = self.cells.at[row, column]
            raise InputError(f"{self.path}, row {row}, column {self.titles[column]}: {cell!r} {problem}.")

    def numbers(self, column: str) -> pd.Series:
        """The column as floats, written with a decimal point or comma. NaN where it is missing."""
        text = self.cells[column].str.replace(",", ".").str.replace("−", "-")
        valid = text.str.fullmatch(_NUMBER)
        missing = text.str.lower().isin((*MISSING, "none"))
        self.refuse(~valid & ~missing, column, "is not a number. Write a plain number or leave it empty")
        return text.where(valid).astype("float64[pyarrow]").astype(float)


def key(title: str) -> str:
    """A column's name without case, spaces, dashes or underscores."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", title).casefold()


def read_header(path: Path, marks: Sequence[str] = IMAGE) -> set[str]:
    """The keys of a table's columns, without reading the rest."""
    with _opened(path, peek=True, marks=marks) as (_, header, _):
        return set(map(key, header))


def header_with(path: Path, mark: str) -> set[str]:
    """The keys of a table that has the column `mark`, and none for any other file."""
    try:
        return read_header(path, [mark]) if path.suffix.lower() in SUFFIXES else set()
    except OtherTable:
        return set()


def read_sheet(path: Path, marks: Sequence[str] = IMAGE) -> Sheet:
    """The table under the first row that names one of `marks`, less blank rows and repeated headers."""
    with _opened(path, peek=False, marks=marks) as (start, header, rest):
        rows = list(rest)
    width = len(header)
    for index, row in enumerate(rows):
        if len(row) != width:
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{path}, row {start + 1 + index}: there are {len(row)} cells under {width} column "
                    "names. Put quotes around a cell that holds the separator, or name every column."
                )
            rows[index] = [*row, *[""] * width][:width]
    grid = np.array(rows, dtype=object).reshape(len(rows), width)
    columns: dict[str, pd.Series] = {}
    titles: dict[str, str] = {}
    for position, title in enumerate(header):
        name = key(title)
        if name in titles:
            raise InputError(f"{path}: two columns are named {title.strip()!r}. Rename or remove one.")
        if name:
            titles[name] = title.strip()
            columns[name] = pd.Series(grid[:, position], dtype="str").str.replace("\0", "").str.strip()
    cells = pd.DataFrame(columns)
    cells.index += start + 1
    cells = cells[(cells != "").any(axis=1) & (cells != pd.Series(titles)).any(axis=1)]
    if cells.empty:
        advice = "Add a row for each person" if marks is IMAGE else "Add some"
        raise InputError(f"{path} has column names but no rows. {advice}.")
    return Sheet(path, cells, titles)


@contextmanager
def _opened(
    path: Path, peek: bool, marks: Sequence[str] = IMAGE
) -> Iterator[tuple[int, Sequence[str], Rows]]:
    """The header's row number, the header, and the rows after it."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            yield _find_header(path, _readings(path, peek), marks)
    except (InputError, MemoryError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from error
    except Exception as error:  # Each parser has its own errors for a damaged file.
        raise InputError(f"{path} cannot be read as a table ({error}). Check it, or save it anew.") from error


def _find_header(
    path: Path, readings: Iterable[Rows], marks: Sequence[str]
) -> tuple[int, Sequence[str], Rows]:
    found = []
    for rows in readings:
        try:
            for number, row in enumerate(islice(rows, _HEADER_ROWS), 1):
                if any(key(cell) in marks for cell in row):
                    found.append((number, row, rows))
                    break
        except csv.Error:  # Quotes make no sense under the wrong separator.
            continue
    if not found:
        advice = "Give that name to the column of photos' paths" if marks is IMAGE else "Add a header row"
        raise OtherTable(f"{path} has no column named {marks[0]}. {advice}.")
    return max(found, key=lambda reading: len(reading[1]) > 1)


def _readings(path: Path, peek: bool) -> Iterator[Rows]:
    """The file's rows in each way that they could be meant: by worksheet, or by separator."""
    if path.suffix.lower() == ".parquet":
        yield _parquet_rows(path)
    elif path.suffix.lower() == ".xlsx":
        import openpyxl

        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers record a wrong size, which would cut rows off.
            yield ([_text(value) for value in row] for row in sheet.iter_rows(values_only=True))
    else:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, _HEADER_ROWS if peek else None))
        for separator in ",;\t|":
            yield csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _parquet_rows(path: Path) -> Rows:
    with pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        yield names
        columns = file.read(names).columns
    yield from zip(*([_text(value) for value in column.to_pylist()] for column in columns), strict=True)


def _text(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
