"""What can be said of docker/ with no Docker engine."""

import shlex
from pathlib import Path

import pytest
import yaml

from emocache.cli import app

DOCKER = Path(__file__).parents[2] / "docker"


def services(name):
    return yaml.safe_load((DOCKER / name).read_text())["services"]


@pytest.mark.parametrize("name", ["compose.yaml", "compose.gpu.yaml"])
def test_ports_are_on_loopback_and_no_password_is_written_down(name):
    for service in services(name).values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "network_mode" not in service
        for variable, value in service.get("environment", {}).items():
            assert "PASSWORD" not in variable or value.startswith("${POSTGRES_PASSWORD:?")


@pytest.mark.parametrize("name", ["compose.yaml", "compose.gpu.yaml"])
def test_the_deployments_are_served_by_a_command_that_exists(name):
    _, *arguments = shlex.split(services(name)["deployments"]["command"])
    command, bound, _ = app.parse_args(arguments, exit_on_error=False)
    assert command.__name__ == "serve"
    assert bound.arguments["scheduler"].partition(":")[0] in services("compose.yaml")
