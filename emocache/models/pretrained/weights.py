"""The one way to a model's weights: which ones a name stands for, and where their files are."""

import re
from dataclasses import replace
from pathlib import Path

import xxhash

from emocache.errors import InputError, WeightsError
from emocache.home import cache_folder
from emocache.models.pretrained import hub_files
from emocache.models.pretrained.download import download
from emocache.models.pretrained.known import HUB_NETWORKS, KNOWN, MODELS
from emocache.models.pretrained.pins import Pins, pin_file
from emocache.models.pretrained.records import File, Kind, Model

_HUB_ID = re.compile(r"(?P<source>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w.-]+))?")


def _record(name: str, kind: Kind) -> Model:
    for model in KNOWN:
        if model.kind == kind and name in (model.name, None if model.files else model.source):
            return model
    path, hub = Path(name), _HUB_ID.fullmatch(name)
    if path.is_absolute() and kind == "word_vectors" and not path.is_dir():
        return replace(MODELS["glove"], name="vector-file", source=name, licence="its own", local=path)
    if kind in HUB_NETWORKS and (hub or path.is_absolute()):
        own = Model(name, kind, HUB_NETWORKS[kind], name, None, "its own", megabytes=0, seconds=1.0)
        if hub:
            return replace(own, name=name, source=hub["source"], revision=hub["revision"])
        if path.is_file():
            raise InputError(
                f"{name} is a file. Name its network with {kind}.model, and the file with {kind}.weights."
            )
        return replace(own, name="model-folder", local=path)
    choices = ", ".join(model.name for model in KNOWN if model.kind == kind)
    more = ", a Hugging Face id or a local path" if kind in HUB_NETWORKS else ""
    raise InputError(f"{name!r} is not a model for {kind}. Choose from: {choices}{more}.")


def path_of(model: Model, file: File) -> Path:
    """Where the file is, or should be put."""
    if model.local and file == model.files[0]:
        return model.local
    if model.local and (beside := model.local.with_name(file.name)).is_file():
        return beside
    return cache_folder("weights") / file.name


def _content(model: Model, pins: Pins) -> str | None:
    """One hash for the model's files as they are now. None if one of them is missing."""
    if model.files:
        paths = [path_of(model, file) for file in model.files]
    else:
        assert model.local
        kept = (".json", ".txt", ".model", ".jinja", ".safetensors", ".bin")
        paths = sorted(path for path in model.local.glob("[!.]*") if path.suffix in kept)
    if not paths or not all(path.is_file() for path in paths):
        return None
    return xxhash.xxh3_128_hexdigest(" ".join(str(pin_file(path, pins)) for path in paths).encode())


def _pin_name(model: Model) -> str:
    return f"{model.kind} {model.name}" + (f" {model.local}" if model.local else "")


def resolve(name: str, kind: Kind, pins: Pins, local: Path | None = None) -> Model:
    """The record for `name`, at the revision that the store is pinned to. Uses no network.

    The user's own files count as they are now. Published weights stay at the revision first seen.
    """
    model = _record(name, kind)
    if local:
        model = replace(model, local=local, revision=None)
    revision = pins.get(_pin_name(model), {}).get("revision")
    if model.local:
        revision = _content(model, pins) or revision
    elif model.files:
        revision = revision or _content(model, pins)
    elif re.fullmatch("[0-9a-f]{40}", model.revision or ""):
        revision = revision or model.revision
    if revision:
        pins[_pin_name(model)] = {"revision": revision}
    return replace(model, revision=revision or model.revision)


def is_fetched(model: Model) -> bool:
    if model.files:
        return all(path_of(model, file).is_file() for file in model.files)
    return model.local.is_dir() if model.local else hub_files.cached(model) is not None


def fetch(model: Model, role: str = "weights") -> Path:
    """The model's folder, or its file for `role`, downloaded first if need be."""
    if not model.files:
        if model.local and not model.local.is_dir():
            raise WeightsError(
                f"{model.local} is not a folder. {model.name} needs a Hugging Face model's folder."
            )
        return model.local or hub_files.download(model)
    file = next(file for file in model.files if file.role == role)
    path = path_of(model, file)
    if path.is_file():
        return path
    where = f"Get {file.name} from {file.url} and put it at {path}"
    if path == model.local:
        raise WeightsError(f"{path} does not exist. {where}.")
    if role == "weights":
        where += f", or name it with --set {model.kind}.weights=FILE"
    if not file.direct:
        raise WeightsError(f"{model.name} needs a file that has no direct download. {where}.")
    try:
        download(file, path)
    except WeightsError as error:
        raise WeightsError(f"{file.name} could not be downloaded: {error}. {where}.") from error
    return path


def obtain(model: Model, pins: Pins) -> None:
    """Fetch all that the model needs, and pin it. The files must be the ones already pinned, if any."""
    if not model.files:
        try:
            folder = fetch(model)
        except WeightsError as error:
            if model.name in MODELS or _pin_name(model) in pins:
                raise
            raise InputError(str(error)) from error  # most likely mistyped, so it must not be remembered
        if model.name not in MODELS:
            hub_files.check_kind(model, folder)
        if not model.local:
            pins.setdefault(_pin_name(model), {"revision": folder.name})
        return
    for file in model.files:
        fetch(model, file.role)
    content = _content(model, pins)
    if pins.setdefault(_pin_name(model), {"revision": content})["revision"] != content:
        path = path_of(model, model.files[0])
        raise WeightsError(
            f"The files of {model.name} are not the ones that this store was built with. Put those back, "
            f"or compute the stage anew with --set {model.kind}.weights={path}."
        )
