"""The built-in stages, and the presets that choose their models."""

from typing import Any

from emocache.stages.arrays import Arrays
from emocache.stages.caption import Caption
from emocache.stages.contracts import Stage
from emocache.stages.cooccurrence import Cooccurrence
from emocache.stages.crops import Crops
from emocache.stages.depth import Depth
from emocache.stages.detect import Detect
from emocache.stages.embed import Embed
from emocache.stages.face_box import FaceBox
from emocache.stages.graph import Graph
from emocache.stages.label_vectors import LabelVectors
from emocache.stages.lexicon import LexiconStage
from emocache.stages.proximity import Proximity
from emocache.stages.scene import Scene
from emocache.stages.symmetry import Symmetry
from emocache.stages.word_vectors import WordVectors
from emocache.stages.words import Words

STAGES: list[type[Stage]] = [
    Detect,
    FaceBox,
    Symmetry,
    Embed,
    LabelVectors,
    Scene,
    Depth,
    Proximity,
    Caption,
    Words,
    LexiconStage,
    WordVectors,
    Cooccurrence,
    Graph,
    Arrays,
    Crops,
]

DEFAULT_PRESET = "fast"

_FAST: dict[str, dict[str, Any]] = {
    "embed": {"model": "siglip2-base", "body_model": None},
    "scene": {"model": "zero-shot"},
    "depth": {"model": "dinov2-depth"},
    "caption": {"model": "smolvlm-256m"},
    "words": {"lemmatiser": "lookup"},
    "word_vectors": {"model": "minilm"},
}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "fast": _FAST,
    "large": _FAST
    | {
        "embed": {"model": "siglip2-so400m", "body_model": None},
        "depth": {"model": "depth-anything-v2"},
        "caption": {"model": "smolvlm-2b"},
    },
    "paper": {
        "embed": {"model": "places365-resnet18", "body_model": "imagenet-resnet18"},
        "scene": {"model": "places365-wideresnet18"},
        "depth": {"model": "megadepth"},
        "caption": {"model": "expansionnet-v2"},
        "words": {"lemmatiser": "en_core_web_sm"},
        "word_vectors": {"model": "glove"},
    },
}
