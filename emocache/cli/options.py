"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

StoreOption = Annotated[Path, Parameter(help="The store's folder.")]
JsonOption = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
DeviceOption = Annotated[str, Parameter(help="auto, cpu, cuda or cuda:N.")]


def names(text: str | None) -> list[str]:
    """From an option that is written as `a,b`."""
    return [name.strip() for name in (text or "").split(",") if name.strip()]
