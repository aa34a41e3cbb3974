"""Linear layers in integer arithmetic, for OpenVINO.

OpenVINO quantises activations by itself only on processors with VNNI, and on plain AVX2 its one fast
integer kernel is the convolution. So each layer becomes a 1×1 convolution between two rescalings.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# AVX2 adds pairs of products in 16 bits, and 2 × 255 × 63 is the most that fits.
_LARGEST_WEIGHT = 63


class IntegerLinear(nn.Module):
    """Rounds each token to 256 levels over its own range, so that no input is ever clipped.

    `sample` holds typical inputs. It only centres the channels and evens out their ranges against
    the weights' (SmoothQuant; Xiao et al. 2023), which changes nothing but the rounding error.
    """

    def __init__(self, layer: nn.Linear, sample: Tensor) -> None:
        super().__init__()
        sample = sample.flatten(0, -2)
        centre = sample.mean(0)
        spread = ((sample - centre).abs().amax(0) / layer.weight.abs().amax(0).clamp(min=1e-8)).sqrt()
        spread = spread.clamp(min=max(float(spread.median()) / 2, 1e-4))
        weight = layer.weight * spread
        scale = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / _LARGEST_WEIGHT
        levels = (weight / scale).round()
        self.centre, self.shrink, self.bias = map(nn.Buffer, (centre, 1 / spread, layer(centre)))
        self.levels = nn.Buffer(levels.to(torch.int8)[..., None, None])
        self.scale = nn.Buffer(scale[..., None, None])
        self.row_sums = nn.Buffer((levels * scale).sum(1))

    def forward(self, x: Tensor) -> Tensor:
        x = (x - self.centre) * self.shrink
        low = x.amin(-1, keepdim=True)
        step = (x.amax(-1, keepdim=True) - low) / 255 + 1e-12
        column = ((x - low) / step).reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        column = torch.fake_quantize_per_tensor_affine(column, 1.0, 0, 0, 255)
        y = F.conv2d(column, self.levels.float() * self.scale).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
        return y * step + (low * self.row_sums + self.bias)


@torch.no_grad()
def quantise(module: nn.Module, sample: Sequence[np.ndarray]) -> nn.Module:
    """Replace, in place, every linear layer that the module runs on the `sample` inputs."""
    names = {layer: name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}
    replacements: dict[str, IntegerLinear] = {}

    def observe(layer: nn.Linear, inputs: tuple[Tensor]) -> None:
        hooks.pop(layer).remove()
        replacements[names[layer]] = IntegerLinear(layer, inputs[0])

    hooks = {layer: layer.register_forward_pre_hook(observe) for layer in names}
    module.eval()(*map(torch.tensor, sample))
    for name, replacement in replacements.items():
        module.set_submodule(name, replacement)
    return module
