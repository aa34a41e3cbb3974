import shutil

import pytest

from tests.papers.builders import fill, make_rows


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    rows = make_rows(folder / "data", 150)
    fill(folder / "store", folder / "data", rows)
    return folder, rows


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original[0] / "store", tmp_path / "store")


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original[0] / "data", tmp_path / "data")


@pytest.fixture
def rows(original):
    return [dict(row) for row in original[1]]
