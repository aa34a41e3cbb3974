"""Torch modules as OpenVINO models with 8-bit weights, converted once and kept in the user's cache."""

import io
import logging
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from filelock import FileLock

from emocache import home
from emocache.models.pretrained.records import Model

if TYPE_CHECKING:
    import torch

Build = Callable[[], "torch.nn.Module"]
Sample = Callable[[], Sequence[np.ndarray]]


def available() -> bool:
    try:
        import openvino  # noqa: F401
    except ImportError:
        return False
    return True


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the progress bars, load reports and tracing warnings of transformers and nncf."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(before)


@cache
def _core() -> Any:
    """One for the life of the process. Each core installs a signal stack and puts back the one before it,
    so two that end in the wrong order leave a freed stack, on which the next signal crashes."""
    import openvino as ov

    return ov.Core()


def load(
    model: Model,
    part: str,
    build: Build,
    example: Sequence[np.ndarray],
    *,
    threads: int,
    group_size: int,
    shapes: Sequence[Sequence[int]] | None = None,
    sample: Sample | None = None,
) -> Any:
    """An inference request for the module. `shapes` has -1 for an axis that varies."""
    import openvino as ov

    shapes = [list(shape) for shape in shapes or [x.shape for x in example]]
    key = (model.source, model.revision, model.version, part, shapes, [x.dtype.name for x in example])
    digest = xxhash.xxh3_64_hexdigest(repr((key, sample is not None, ov.get_version())).encode())
    folder = home.cache_folder("compiled") / digest
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": group_size,
    }
    with FileLock(folder.with_suffix(".lock")):
        if not _intact(folder):
            with quiet():
                _save(_convert(build(), example, shapes, sample), folder)
    return _core().compile_model(folder / "model.xml", "CPU", settings).create_infer_request()


def _convert(
    module: "torch.nn.Module", example: Sequence[np.ndarray], shapes: list[list[int]], sample: Sample | None
) -> Any:
    import openvino as ov
    import torch

    module = module.eval().float()
    if sample:
        from emocache.models.pretrained.integer import quantise

        quantise(module, sample())
    inputs = tuple(torch.tensor(x) for x in example)
    declared = [(ov.PartialShape(shape), ov.Type(x.dtype)) for shape, x in zip(shapes, example, strict=True)]
    with torch.no_grad():
        traced = torch.jit.trace(module, inputs, check_trace=False)
        converted = ov.convert_model(traced, example_input=inputs, input=declared)
    if sample:
        return converted
    import nncf

    return nncf.compress_weights(converted, mode=nncf.CompressWeightsMode.INT8_ASYM)


def _save(converted: Any, folder: Path) -> None:
    import openvino as ov

    draft = folder.with_suffix(".draft")
    draft.mkdir(exist_ok=True)
    ov.save_model(converted, draft / "model.xml", compress_to_fp16=False)
    (draft / "checksum").write_bytes(_checksum(draft))
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)


def _intact(folder: Path) -> bool:
    try:
        return (folder / "checksum").read_bytes() == _checksum(folder)
    except FileNotFoundError:
        return False


def _checksum(folder: Path) -> bytes:
    digest = xxhash.xxh3_64()
    for name in ("model.xml", "model.bin"):
        with (folder / name).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.digest()
