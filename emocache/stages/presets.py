"""The built-in stages, and the presets that choose their models."""

from typing import Any

from emocache.stages.caption import Caption
from emocache.stages.contracts import Stage
from emocache.stages.cooccurrence import Cooccurrence
from emocache.stages.depth import Depth
from emocache.stages.embed import Embed
from emocache.stages.graph import Graph
from emocache.stages.lexicon import LexiconStage
from emocache.stages.proximity import Proximity
from emocache.stages.scene import Scene
from emocache.stages.word_vectors import WordVectors
from emocache.stages.words import Words

STAGES: list[type[Stage]] = [
    Embed,
    Scene,
    Depth,
    Proximity,
    Caption,
    Words,
    LexiconStage,
    WordVectors,
    Cooccurrence,
    Graph,
]

DEFAULT_PRESET = "fast"

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "fast": {
        "embed": {"model": "siglip2-base"},
        "depth": {"model": "dinov2-depth"},
        "caption": {"model": "smolvlm-256m"},
        "words": {"lemmatiser": "lookup"},
        "word_vectors": {"model": "minilm"},
    },
}
