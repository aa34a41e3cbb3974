import json
import shutil

import pytest

from emocache.cli import run
from tests.export.builders import fill, make_rows


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    fill(folder / "store", folder / "data", make_rows(folder / "data", 40))
    return folder / "store"


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


@pytest.fixture
def command(capsys):
    """Runs a command. Returns its JSON, or with `code` its message."""

    def call(*arguments, code=0):
        capsys.readouterr()
        ended = run([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert ended == code, printed.err
        return printed.err if code else json.loads(printed.out)

    return call
