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


@pytest.fixture(scope="session", autouse=True)
def all_cores():
    """Under xdist each test process keeps to its share of the cores, or their threads would fight."""
    if not hasattr(os, "sched_getaffinity"):
        return None
    cores = sorted(os.sched_getaffinity(0))
    count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    share = cores[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % count :: count]
    os.sched_setaffinity(0, share or cores)
    return cores
