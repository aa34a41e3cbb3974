"""A model's folder from Hugging Face, and what its configuration says that it is."""

import json
from pathlib import Path
from typing import Any

from emocache.errors import InputError, WeightsError
from emocache.models.pretrained.records import Model

_SMALL = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]
"""In order of preference. transformers reads the second without running pickled code."""


def _snapshot(model: Model, patterns: list[str], offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            model.source, revision=model.revision, allow_patterns=patterns, local_files_only=offline
        )
    )


def _has_weights(folder: Path) -> bool:
    for index in folder.glob("*.index.json"):
        if all((folder / part).is_file() for part in json.loads(index.read_bytes())["weight_map"].values()):
            return True
    return (folder / "model.safetensors").is_file() or (folder / "pytorch_model.bin").is_file()


def cached(model: Model) -> Path | None:
    try:
        folder = _snapshot(model, [*_SMALL, _WEIGHTS[0]], offline=True)
    except OSError:
        return None
    return folder if _has_weights(folder) else None


def download(model: Model) -> Path:
    """The folder's name is the commit that it holds."""
    if folder := cached(model):
        return folder
    try:
        for weights in _WEIGHTS:
            if _has_weights(folder := _snapshot(model, [*_SMALL, weights], offline=False)):
                return folder
        cause = "it has no weights for torch"
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
    raise WeightsError(
        f"{model.source} could not be downloaded: {cause} Get its files from https://huggingface.co/"
        f"{model.source} and name their folder with --set {model.kind}.weights=FOLDER."
    )


def config(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{folder} is not a Hugging Face model folder: its config.json cannot be read."
        ) from error


def check_kind(model: Model, folder: Path) -> None:
    """Refuse a model of the wrong kind now, without loading it."""
    names = " ".join(config(folder).get("architectures") or [])
    sees = any((folder / name).is_file() for name in ("preprocessor_config.json", "processor_config.json"))
    writes = any(sign in names for sign in ("ConditionalGeneration", "CausalLM", "VisionEncoderDecoder"))
    kinds = {
        "depth": "DepthEstimation" in names,
        "caption": sees and writes,
        "embed": sees and not writes and "DepthEstimation" not in names,
        "word_vectors": not sees,
    }
    if not kinds[model.kind]:
        raise InputError(
            f"{model.name} ({names or 'no architecture given'}) is not a model for {model.kind}."
        )
