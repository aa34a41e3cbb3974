"""`emocache demo`."""


def demo() -> None:
    """Run the whole job on a few shipped photos."""
