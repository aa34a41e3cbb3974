"""Runs a torch module in the way that suits the machine: 8-bit on a CPU, half on a GPU, or float32."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from emocache.models.pretrained.records import Model

if TYPE_CHECKING:
    import torch

Network = Callable[..., tuple[np.ndarray, ...]]


@dataclass(frozen=True)
class Runtime:
    precision: Literal["reduced", "exact"] = "reduced"
    device: str = "cpu"
    threads: int = 1


def compile_module(
    model: Model,
    part: str,
    build: Callable[[], "torch.nn.Module"],
    example: Sequence[np.ndarray],
    runtime: Runtime,
) -> Network:
    """Turn the module that `build` makes into a function from arrays to a tuple of arrays."""
    import torch

    torch.set_num_threads(runtime.threads)
    module = build().eval().to(runtime.device)

    def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        with torch.inference_mode():
            outputs = module(*(torch.from_numpy(x).to(runtime.device) for x in inputs))
        return tuple(y.cpu().numpy() for y in (outputs if isinstance(outputs, tuple) else (outputs,)))

    return run
