"""Prefect's server on loopback, in a thread: it starts fast, and cannot outlive its command."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import httpx
import uvicorn
from filelock import FileLock
from prefect import settings
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from emocache.errors import EmocacheError, InputError
from emocache.home import cache_folder

# A server that lasts for one command has only to record it, and each of these delays its start.
_ONLY_FOR_SERVING = [
    settings.PREFECT_API_BLOCKS_REGISTER_ON_START,
    settings.PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION,
    settings.PREFECT_API_SERVICES_TRIGGERS_ENABLED,
]


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another with --port.") from error


@contextmanager
def local_server(port: int = 0, *, full: bool = False) -> Iterator[str]:
    """Serve the user's Prefect database, and point this process at it. `full` adds the UI."""
    listener = _listen(port)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    own: dict[Any, Any] = {
        settings.PREFECT_API_URL: f"{address}/api",
        settings.PREFECT_UI_API_URL: "/api",
        settings.PREFECT_UI_URL: address,
        # By default any web page could start runs through the user's browser.
        settings.PREFECT_SERVER_CORS_ALLOWED_ORIGINS: address,
        # So that `prefect deployment run --watch` shows progress and errors.
        settings.PREFECT_SERVER_LOGS_STREAM_OUT_ENABLED: full,
        settings.PREFECT_SERVER_LOGS_STREAM_PUBLISHING_ENABLED: full,
    }
    if not full:
        own |= dict.fromkeys(_ONLY_FOR_SERVING, False)
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    )
    with listener, temporary_settings(own):
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not full, ignore_cache=True)
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=copy_context().run, args=(server.run, [listener]), daemon=True)
        # Two first starts would both migrate the database.
        with FileLock(cache_folder("locks") / "prefect"):
            thread.start()
            while not server.started:
                if not thread.is_alive():
                    raise EmocacheError(
                        f"Prefect's server did not start. If its database in {get_current_settings().home} "
                        "is damaged, delete it: the store does not depend on it."
                    )
                time.sleep(0.02)
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join(10)


def configured_server() -> str | None:
    """The address of the server that the user's Prefect settings name, if it answers."""
    url = get_current_settings().api.url
    try:
        return url if url and httpx.get(f"{url}/health", timeout=5).status_code < 500 else None
    except httpx.HTTPError:
        return None


@contextmanager
def any_server() -> Iterator[None]:
    """The user's own server if there is one, and else one for the time being."""
    if configured_server():
        yield
        return
    with local_server():
        try:
            yield
        finally:
            APILogWorker.drain_all(timeout=5)
            EventsWorker.drain_all(timeout=5)
