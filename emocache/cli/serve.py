"""`emocache serve`."""

from pathlib import Path

from emocache.cli.options import StoreOption
from emocache.engine.request import DEFAULT_STORE
from emocache.errors import InputError


def serve(data: Path | None = None, /, *, store: StoreOption = DEFAULT_STORE, port: int = 4200) -> None:
    """Start Prefect's server and UI on loopback, and serve the deployments.

    Parameters
    ----------
    data
        The DATA of a run that names none.
    port
        The server's port.
    """
    if data and not data.exists():
        raise InputError(f"{data} does not exist.")
    from emocache.flows import serving

    def ready(address: str, found: bool) -> None:
        print(f"Prefect's UI is at {address}. In another terminal:\n")
        if not found:
            print(f"    export PREFECT_API_URL={address}/api")
        print("    prefect deployment run preprocess-emotic/default --watch")
        print("    prefect deployment run preprocess-faces/default --watch    # for a set of faces")
        print("\nCtrl-C stops the server.", flush=True)

    serving.serve(data, store, port, ready)
