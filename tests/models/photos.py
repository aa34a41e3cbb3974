from importlib.resources import files

from PIL import Image
from sklearn.datasets import load_sample_images


def shipped_photos():
    """An admiral, an astronaut and a photographer."""
    folder = files("emocache") / "demo" / "photos"
    return [
        Image.open(folder / f"{name}.jpg").convert("RGB") for name in ("admiral", "astronaut", "photographer")
    ]


def unseen_photos():
    """A pagoda and a flower, which no calibration has seen."""
    return [Image.fromarray(pixels) for pixels in load_sample_images().images]
