import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture
def launch(prefect_home, tmp_path, all_cores):
    """Start `python -m MODULE ...` in its own process group, as a shell would. All are ended afterwards."""
    started = []

    def start(*arguments, module="emocache", **variables):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API")
        }
        process = psutil.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env=environment | {"PREFECT_HOME": str(prefect_home)} | variables,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        if all_cores:
            process.cpu_affinity(all_cores)
        started.append(process)
        return process

    yield start
    for process in started:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.communicate()


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def listening(process):
    """The addresses on which a process and its children accept connections."""
    family = [process, *process.children(recursive=True)]
    return {link.laddr.ip for each in family for link in each.net_connections() if link.status == "LISTEN"}
