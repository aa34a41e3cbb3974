"""DINOv2-small (Oquab et al. 2023), frozen, and the small head that reads depth from its tokens."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional
from transformers import Dinov2Model

LAYERS = (6, 8, 10, 12)
TOKEN_WIDTH = 384
GRID = 16
SIDE = 64


class Backbone(nn.Module):
    """Pixels to N×257×1536: the class token and each patch, with four layers side by side."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.dino = Dinov2Model.from_pretrained(folder, dtype=torch.float32)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        states = self.dino(pixels, output_hidden_states=True).hidden_states
        return torch.cat([functional.layer_norm(states[layer], [TOKEN_WIDTH]) for layer in LAYERS], dim=-1)


class Block(nn.Module):
    """Mixes each patch with its neighbours and with the mean of the whole photo."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(1, width)
        self.near = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.whole = nn.Conv2d(width, width, 1)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        normed = self.norm(grid)
        mean = normed.mean(dim=(2, 3), keepdim=True)
        return grid + self.mix(functional.gelu(self.near(normed) + self.whole(mean)))


class Head(nn.Module):
    """The backbone's tokens to N×64×64 inverse depth, up to a scale and a shift."""

    def __init__(self, width: int = 64, dropout: float = 0.1) -> None:
        super().__init__()
        self.dropout = nn.Dropout1d(dropout)
        self.project = nn.Linear(len(LAYERS) * TOKEN_WIDTH, width)
        self.row = nn.Parameter(torch.randn(width, 1, 1) * 0.5)
        self.blocks = nn.Sequential(*(Block(width, dilation) for dilation in (1, 2, 1)))
        self.enlarge = nn.Sequential(nn.Conv2d(width, 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        patches = self.dropout(tokens[:, 1:].transpose(1, 2)).transpose(1, 2)
        grid = self.project(patches).transpose(1, 2).unflatten(2, (GRID, GRID))
        height = torch.linspace(-1, 1, GRID).to(grid)[:, None]
        coarse = self.enlarge(self.blocks(grid + self.row * height))
        return functional.interpolate(coarse, size=(SIDE, SIDE), mode="bilinear")[:, 0]
