"""SmolVLM's two halves, as modules that trace. Imported only to convert them or to run them in torch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText

from emocache.models.pretrained import weights
from emocache.models.pretrained.records import Model

_POSITIONS = 256


def _pretrained(model: Model) -> Any:
    return AutoModelForImageTextToText.from_pretrained(weights.fetch(model), dtype=torch.float32)


class VisionTower(nn.Module):
    """Photos of `side` × `side` pixels to image tokens, one for each square of 64 pixels."""

    def __init__(self, model: Model, side: int) -> None:
        super().__init__()
        whole = _pretrained(model).model
        tower = whole.vision_model
        self.patches, self.layers = tower.embeddings.patch_embedding, tower.encoder.layers
        self.norm, self.connector = tower.post_layernorm, whole.connector
        trained, wanted = tower.embeddings.num_patches_per_side, side // tower.embeddings.patch_size
        grid = tower.embeddings.position_embedding.weight.detach().T.reshape(1, -1, trained, trained)
        self.positions = nn.Buffer(F.interpolate(grid, (wanted, wanted), mode="bicubic"))

    def forward(self, pixels: Tensor) -> Tensor:
        x = (self.patches(pixels) + self.positions).flatten(2).transpose(1, 2)
        for layer in self.layers:
            x = layer(x, None)
        return self.connector(self.norm(x))


class Decoder(nn.Module):
    """Reads image tokens, then text tokens, after those in the cache. Any but the text may be empty.

    Returns the logits of the next token and the longer cache: keys, then values, for each layer,
    each of batch × heads × tokens × width.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        whole = _pretrained(model)
        text = whole.model.text_model
        self.embed, self.layers, self.norm, self.head = (
            text.embed_tokens,
            text.layers,
            text.norm,
            whole.lm_head,
        )
        self.heads, self.width = text.config.num_key_value_heads, text.config.head_dim
        self.group = text.config.num_attention_heads // self.heads
        angles = torch.outer(torch.arange(_POSITIONS).float(), text.rotary_emb.inv_freq).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, image: Tensor, tokens: Tensor, *cache: Tensor) -> tuple[Tensor, ...]:
        x = torch.cat([image, self.embed(tokens)], dim=1)
        seen = cache[0].shape[2]
        positions = torch.arange(seen + x.shape[1], device=x.device)
        new = positions[seen:]
        cos, sin = self.cos[new], self.sin[new]
        # Query heads that share their keys are laid end to end, so the cache is never repeated.
        future = (positions > new[:, None]).repeat(self.group, 1)
        mask = future.to(x.dtype) * torch.finfo(torch.float16).min
        longer = []
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            attention, h = layer.self_attn, layer.input_layernorm(x)
            queries = _rotate(self._split(attention.q_proj(h), self.heads * self.group), cos, sin)
            keys = torch.cat([keys, _rotate(self._split(attention.k_proj(h), self.heads), cos, sin)], dim=2)
            values = torch.cat([values, self._split(attention.v_proj(h), self.heads)], dim=2)
            queries = queries.reshape(x.shape[0], self.heads, -1, self.width) * self.width**-0.5
            h = (queries @ keys.transpose(2, 3) + mask).softmax(dim=-1) @ values
            h = h.reshape(x.shape[0], self.heads * self.group, -1, self.width).transpose(1, 2).flatten(2)
            x = x + attention.o_proj(h)
            x = x + layer.mlp(layer.post_attention_layernorm(x))
            longer += [keys, values]
        return self.head(self.norm(x[:, -1])), *longer

    def _split(self, x: Tensor, heads: int) -> Tensor:
        return x.unflatten(2, (heads, self.width)).transpose(1, 2)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin
