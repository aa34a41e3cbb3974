"""A grid's results as a table: to read, as CSV and as LaTeX."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from emocache.errors import InputError
from emocache.spreadsheet import to_csv

Result = dict[str, Any]
SCORES = {
    "map": "mAP",
    "accuracy": "accuracy",
    "jaccard": "Jaccard",
    "vad_error": "VAD error",
    "f1": "F1",
    "f1_micro": "micro F1",
    "binary_accuracy": "binary accuracy",
    "all_zeros_accuracy": "all zeros",
    "cross_entropy": "cross-entropy",
}
_USUAL = ("map", "accuracy", "jaccard", "vad_error")
_COSTS = {"parameters": "parameters", "flops": "FLOPs", "latency_ms": "ms", "input_bytes": "bytes in"}
_TITLES = SCORES | _COSTS
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


def _figure(key: str, value: float) -> str:
    if key not in ("parameters", "flops", "input_bytes"):
        return f"{value:.{3 if key == 'cross_entropy' else 2}f}"
    size, unit = next((own for own in ((1e9, " G"), (1e6, " M"), (1e3, " k")) if value >= own[0]), (1, ""))
    return f"{value / size:.3g}{unit}"


def _cell(row: Result, source: str, key: str) -> str:
    if source in ("published", ""):
        value = (row.get(source, {}) if source else row).get(key)
        return "" if value is None else _figure(key, value)
    if not (score := row.get("scores", {}).get(source, {}).get(key)):
        return ""
    deviation = "" if score["deviation"] is None else f" ± {_figure(key, score['deviation'])}"
    return _figure(key, score["mean"]) + deviation


def readable(result: Result) -> tuple[list[str], list[list[str]]]:
    """A header and lines of text. Each of the paper's tables opens with a line that holds only its name."""
    rows = result["rows"]
    quoted = {key for row in rows for key in row["published"]}
    keys = [key for key in _TITLES if key in (result["shown"] or quoted or _USUAL) or key in _COSTS]
    sources = ("folds", "val", "train", "test", "", "published")
    columns = [
        (source, key) for key in keys for source in sources if any(_cell(row, source, key) for row in rows)
    ]
    lines, table = [], ""
    for row in rows:
        if table != (table := row["table"]):
            lines.append([table, *[""] * len(columns)])
        lines.append([("  " if table else "") + row["name"], *(_cell(row, *column) for column in columns)])
        for part in row.get("parts", ()):
            name = f"    {part['name']} ({sum(part['people'].values()):,})"
            lines.append([name, *(_cell(part, *column) for column in columns)])
    return ["", *(f"{source} {_TITLES[key]}".strip() for source, key in columns)], lines


def _with_parts(row: Result) -> list[Result]:
    parts = [own | {"name": f"{row['name']}: {own['name']}", "published": {}} for own in row.get("parts", ())]
    return [row, *(row | own for own in parts)]


def as_csv(result: Result) -> str:
    """Numbers in full, and on each line whether they can be compared with the published."""
    lines = []
    for row in (own for whole in result["rows"] for own in _with_parts(whole)):
        line = {key: row[key] for key in ("table", "name", "recipe")} | {"seeds": len(row.get("runs", ()))}
        for split, scores in row.get("scores", {}).items():
            for key, own in scores.items():
                line |= {f"{split}_{key}": own["mean"], f"{split}_{key}_deviation": own["deviation"]}
        line |= {f"{split}_people": count for split, count in row.get("people", {}).items()}
        line |= {key: row.get(key) for key in (*_COSTS, "device")}
        line |= {f"published_{key}": value for key, value in row["published"].items()}
        lines.append(line | {"comparable": result["comparable"], "runs": " ".join(row.get("runs", ()))})
    return to_csv(pd.DataFrame(lines).convert_dtypes()).decode()


def _escaped(text: str) -> str:
    return re.sub(r"[\\~^±&%$#_{}]", lambda found: _LATEX.get(found[0], "\\" + found[0]), text)


def as_latex(result: Result) -> str:
    """For the booktabs package. The notes are in the caption, so that they travel with the figures."""
    header, lines = readable(result)
    first, *rest = (
        " & ".join(map(_escaped, line)).replace("  ", r"\quad ", line[0].startswith("  ")) + r" \\"
        for line in (header, *lines)
    )
    caption = " ".join(
        [f"{result['title']}: mean and deviation over {result['seeds']} seeds.", *result["notes"]]
    )
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", first, r"\midrule", *rest]
    opening = [r"\begin{table}", rf"\caption{{{_escaped(caption)}}}"]
    return "\n".join([*opening, *tabular, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def files(folder: Path, stem: str) -> dict[str, Path]:
    """Where the CSV and the LaTeX go. They may replace earlier results, and nothing else."""
    found = {"csv": folder / f"{stem}.csv", "latex": folder / f"{stem}.tex"}
    for path, opening in zip(
        found.values(), (b"table,name,recipe,", b"\\begin{table}\n\\caption"), strict=True
    ):
        if path.is_file() and not path.read_bytes().startswith(opening):
            raise InputError(f"{path} exists and is not a result of `reproduce`. Choose another --out.")
    return found
