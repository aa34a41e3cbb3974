"""Which weights a name stands for, and getting their files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from emocache.errors import InputError, WeightsError
from emocache.models.pretrained.records import MODELS, Kind, Model

Pins = dict[str, dict[str, Any]]

_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors"]


def resolve(name: str, kind: Kind, pins: Pins) -> Model:
    """The record for `name`, at the revision in `pins`. A model not yet pinned is pinned now."""
    known = [model.name for model in MODELS.values() if model.kind == kind]
    for model in MODELS.values():
        if model.kind == kind and name in (model.name, model.source):
            pin = pins.setdefault(model.name, {"revision": model.revision})
            return replace(model, revision=pin["revision"])
    raise InputError(f"{name!r} is not a model for {kind}. Choose from: {', '.join(known)}.")


def pin_file(path: Path, pins: Pins) -> str:
    """The hash of a file. If the file has gone since it was pinned, the hash that it had."""
    if path.is_file():
        pins[str(path)] = {"revision": xxhash.xxh3_128_hexdigest(path.read_bytes())}
    elif str(path) not in pins:
        raise InputError(f"{path} does not exist.")
    return pins[str(path)]["revision"]


def _snapshot(model: Model, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            model.source, revision=model.revision, allow_patterns=_FILES, local_files_only=offline
        )
    )


def is_fetched(model: Model) -> bool:
    try:
        return any(_snapshot(model, offline=True).glob("*.safetensors"))
    except OSError:
        return False


def fetch(model: Model) -> Path:
    """The folder that holds the model, downloaded first if need be."""
    try:
        return _snapshot(model, offline=is_fetched(model))
    except Exception as error:
        raise WeightsError(f"{model.source} could not be downloaded from huggingface.co: {error}") from error
