"""spaCy imports torch, and nltk imports scipy and scikit-learn, for features that nothing here uses."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without(*names: str) -> Iterator[None]:
    """Make packages look absent, which saves a worker seconds. They can be imported again afterwards.

    The main process is left alone, since it may be a user's, whose own code needs those features.
    """
    hidden = [name for name in names if name not in sys.modules] if multiprocessing.parent_process() else []
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
