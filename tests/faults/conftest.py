import shutil
import subprocess
from pathlib import Path

import pytest

from tests.builders import contents, make_data, run_toy


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    make_data(folder / "data")
    run_toy(folder / "data", folder / "store")
    return folder


@pytest.fixture(scope="package")
def clean(original):
    """The tables of a run to which nothing happened."""
    return contents(original / "store")


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original / "data", tmp_path / "data")


@pytest.fixture
def store(original, tmp_path):
    """A finished store."""
    return shutil.copytree(original / "store", tmp_path / "store")


@pytest.fixture
def mount():
    """Mounts on a folder, in a namespace that ends with the test.

    Returns the folder as seen from here, and the start of a command that runs within the namespace.
    """
    holders = []

    def start(folder, *arguments):
        if not (shutil.which("unshare") and shutil.which("nsenter")):
            pytest.skip("needs Linux's unshare and nsenter")
        holder = subprocess.Popen(
            ["unshare", "-rm", "sh", "-c", 'mount "$@" && echo mounted && cat', "sh", *arguments, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        holders.append(holder)
        if not holder.stdout.readline():
            pytest.skip("this system allows no private mounts")
        within = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        return Path(f"/proc/{holder.pid}/root{folder}"), within

    yield start
    for holder in holders:
        holder.communicate()
