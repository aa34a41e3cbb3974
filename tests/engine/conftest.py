import pytest

from tests.builders import make_data


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture(autouse=True)
def rows(data):
    return make_data(data)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"
