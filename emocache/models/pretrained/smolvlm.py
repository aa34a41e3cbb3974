"""Captions from SmolVLM (Marafioti et al. 2025), which sees each photo as one small tile."""

import json
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from emocache.models.pretrained import calibration, pixels, weights
from emocache.models.pretrained.records import Model
from emocache.models.pretrained.runtime import Runtime, compile_decoder, compile_module
from emocache.models.pretrained.sentences import SentenceSearch

PROMPT = "Write a short caption."
FIRST_WORD = "A"
_BEFORE_IMAGE = "<|im_start|>User:<fake_token_around_image><global-img>"
_AFTER_IMAGE = f"<fake_token_around_image>{PROMPT}<end_of_utterance>\nAssistant: {FIRST_WORD}"


class SmolVlm:
    batch_size = 16

    def __init__(self, model: Model, runtime: Runtime) -> None:
        assert model.preprocessing
        self._how = model.preprocessing
        folder = weights.fetch(model)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # The byte-level vocabulary writes a space as Ġ.
        self._search = SentenceSearch(
            {text.replace("Ġ", " "): token for text, token in self._tokenizer.get_vocab().items()}
        )
        side = self._how.size[0]
        self._vision = compile_module(
            model,
            "vision",
            lambda: _modules().VisionTower(model, side),
            [np.zeros((1, 3, side, side), np.float32)],
            runtime,
            sample=lambda: calibration.sample(self._how),
        )

        config = json.loads((folder / "config.json").read_bytes())["text_config"]
        self._width, heads, head_width = (
            config["hidden_size"],
            config["num_key_value_heads"],
            config["head_dim"],
        )
        entries = 2 * config["num_hidden_layers"]
        example = [np.zeros((2, 3, self._width), np.float32), np.zeros((2, 2), np.int64)]
        example += [np.zeros((2, heads, 4, head_width), np.float32)] * entries
        shapes = [(-1, -1, self._width), (-1, -1), *[(-1, heads, -1, head_width)] * entries]
        self._decoder = compile_decoder(
            model, "decoder", lambda: _modules().Decoder(model), example, shapes, runtime
        )
        empty = [np.zeros((1, heads, 0, head_width), np.float32)] * entries
        _, self._opening = self._read(empty, [0], np.array([self._encode(_BEFORE_IMAGE)]))

    def caption(self, photos: Sequence[Image.Image]) -> list[str]:
        """One short sentence for each RGB photo."""
        captions = []
        for start in range(0, len(photos), self.batch_size):
            (images,) = self._vision(pixels.prepare(photos[start : start + self.batch_size], self._how))
            captions += self._describe(images)
        return captions

    def _describe(self, images: np.ndarray) -> list[str]:
        prompts = np.array([self._encode(_AFTER_IMAGE)] * len(images))
        logits, cache = self._read(self._opening, [0] * len(images), prompts, images)

        def advance(rows: list[int], tokens: list[int]) -> np.ndarray:
            nonlocal cache
            logits, cache = self._read(cache, rows, np.array(tokens)[:, None])
            return logits

        return [
            f"{FIRST_WORD}{self._tokenizer.decode(tokens)}." for tokens in self._search.run(logits, advance)
        ]

    def _read(
        self, cache: list[np.ndarray], rows: list[int], tokens: np.ndarray, images: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Continue those `rows` of the cache with image tokens, if any, and then with text."""
        if images is None:
            images = np.zeros((len(rows), 0, self._width), np.float32)
        # A lone row would go through other kernels, which round differently, so it runs as a pair.
        batch = np.arange(max(len(rows), 2)) % len(rows)
        kept = np.array(rows)[batch]
        logits, *longer = self._decoder(images[batch], tokens[batch], *(entry[kept] for entry in cache))
        return logits[: len(rows)], longer

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids


def _modules() -> Any:
    return import_module("emocache.models.pretrained.smolvlm_modules")
