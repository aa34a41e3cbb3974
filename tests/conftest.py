import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def research_data():
    """A folder of unpacked research data sets, which cannot ship with the project."""
    folder = os.environ.get("EMOCACHE_TEST_DATA")
    if not folder:
        pytest.skip("EMOCACHE_TEST_DATA is not set")
    return Path(folder)
