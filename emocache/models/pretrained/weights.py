"""Getting a model's files."""

from pathlib import Path

from emocache.models.pretrained.records import Model

_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors"]


def fetch(model: Model) -> Path:
    """The folder that holds the model, downloaded first if need be."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model.source, revision=model.revision, allow_patterns=_FILES))
