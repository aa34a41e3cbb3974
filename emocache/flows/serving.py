"""Serving the deployments, from a Prefect server of our own or from the user's."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings, update_current_profile
from prefect.types.entrypoint import EntrypointType

from emocache.errors import InputError
from emocache.flows.preprocess import preprocess_emotic, preprocess_faces
from emocache.flows.server import configured_server, local_server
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


@contextmanager
def _server(port: int, api: str | None) -> Iterator[tuple[str, bool]]:
    configured = get_current_settings().api.url
    if api:
        with temporary_settings({PREFECT_API_URL: api}):
            if not configured_server():
                raise InputError(f"No Prefect server answers at {api}. Start it, or leave out --api.")
            yield api, configured == api
    else:
        with local_server(port, full=True) as address, _in_profile(f"{address}/api", configured) as found:
            yield f"{address}/api", found


def serve(defaults: dict[str, Any], port: int, api: str | None, ready: Callable[[str, bool], None]) -> None:
    """Serve until interrupted. `ready` is told the API's address, and whether `prefect` will find it."""
    with _server(port, api) as (url, found):
        os.environ["PREFECT_API_URL"] = url
        runner = Runner(name="emocache", query_seconds=1, limit=1, pause_on_shutdown=False)
        for flow in FLOWS:
            parameters = {
                name: value for name, value in defaults.items() if name in flow.parameters.properties
            }
            deployment = flow.to_deployment(
                "default", parameters=parameters, entrypoint_type=EntrypointType.MODULE_PATH
            )
            runner.add_deployment(deployment)
        ready(url, found)
        with suppress(TerminationSignal):
            asyncio.run(runner.start())
