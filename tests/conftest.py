import os
from pathlib import Path

import pytest

ALL_CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None

# Under xdist each test process keeps to its share of the cores, from before torch counts them.
if ALL_CORES and "PYTEST_XDIST_WORKER" in os.environ:
    count = int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    share = ALL_CORES[int(os.environ["PYTEST_XDIST_WORKER"][2:]) % count :: count] or ALL_CORES
    os.sched_setaffinity(0, share)
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(len(share))


@pytest.fixture
def all_cores():
    return ALL_CORES


@pytest.fixture(scope="session")
def research_data():
    """A folder of unpacked research data sets, which cannot ship with the project."""
    folder = os.environ.get("EMOCACHE_TEST_DATA")
    if not folder:
        pytest.skip("EMOCACHE_TEST_DATA is not set")
    return Path(folder)
