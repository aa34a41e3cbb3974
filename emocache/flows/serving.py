"""Serving the deployments from a Prefect server of our own."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, get_current_settings, update_current_profile
from prefect.types.entrypoint import EntrypointType

from emocache.flows.preprocess import preprocess_emotic, preprocess_faces
from emocache.flows.server import local_server
from emocache.flows.train import train
from emocache.home import cache_folder

FLOWS: list[Any] = [preprocess_emotic, preprocess_faces, train]


@contextmanager
def _in_profile(url: str, configured: str | None) -> Iterator[bool]:
    """Point the `prefect` command at `url` for the time being, unless the user has pointed it elsewhere.

    A note of the address is kept meanwhile, so that one left behind by a kill is not taken for the user's.
    """
    note = cache_folder("serve") / "address"
    if configured and not (note.exists() and note.read_text() == configured):
        yield configured == url
        return
    note.write_text(url)
    update_current_profile({PREFECT_API_URL: url})
    try:
        yield True
    finally:
        update_current_profile({PREFECT_API_URL: None})
        note.unlink(missing_ok=True)


def serve(data: Path | None, store: Path, port: int, ready: Callable[[str, bool], None]) -> None:
    """Serve until interrupted. `ready` is told the address, and whether `prefect` will find it."""
    configured = get_current_settings().api.url
    with local_server(port, full=True) as address, _in_profile(f"{address}/api", configured) as found:
        os.environ["PREFECT_API_URL"] = f"{address}/api"
        runner = Runner(name="emocache", query_seconds=1, limit=1, pause_on_shutdown=False)
        defaults = {"store": str(store.absolute())} | ({"data": str(data.absolute())} if data else {})
        for flow in FLOWS:
            parameters = {
                name: value for name, value in defaults.items() if name in flow.parameters.properties
            }
            deployment = flow.to_deployment(
                "default", parameters=parameters, entrypoint_type=EntrypointType.MODULE_PATH
            )
            runner.add_deployment(deployment)
        ready(address, found)
        with suppress(TerminationSignal):
            asyncio.run(runner.start())
