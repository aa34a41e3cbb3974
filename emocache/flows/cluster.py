"""The engine's `map` on Dask: a cluster of our own on loopback, or one that is already running."""

import logging
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Self

import dask
import psutil
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed, get_worker

from emocache.engine.request import Request
from emocache.engine.worker import Chunk, run_chunk
from emocache.errors import EmocacheError
from emocache.home import available_cores
from emocache.models.pretrained.runtime import gpu_count, resolve_device

WORKER_BYTES = 3 << 30
LIGHT_WORKER_BYTES = 1 << 30
MOST_LIGHT_WORKERS = 8
CORES_A_WORKER = 2

_LOCAL = {
    # The engine, not Dask, decides what to try again after a worker dies.
    "distributed.scheduler.allowed-failures": 0,
    # A laptop that sleeps, or a long call that holds the GIL, is not a dead worker.
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    # Dask's default makes every large tensor a fresh mmap.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}

_one_chunk_at_a_time = threading.Lock()


def _work(chunk: Chunk) -> int:
    """A worker's threads are given to one chunk's network, and on a machine with GPUs it keeps to one."""
    worker, task = get_worker(), chunk.task
    device = resolve_device(task.device)
    if device == "cuda" and isinstance(worker.name, int):
        device = f"cuda:{worker.name % gpu_count()}"
    task = replace(task, device=device, threads=task.threads or worker.state.nthreads)
    with _one_chunk_at_a_time:
        return run_chunk(replace(chunk, task=task))


def dask_setup(worker: object) -> None:
    """Preloaded in local workers: Ctrl-C is for the command, which then stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _default_workers(request: Request, light: bool) -> int:
    if light:
        return max(1, min(MOST_LIGHT_WORKERS, psutil.virtual_memory().available // LIGHT_WORKER_BYTES))
    if (device := resolve_device(request.device)) != "cpu":
        return gpu_count() if device == "cuda" else 1
    return max(1, min(available_cores() // CORES_A_WORKER, psutil.virtual_memory().available // WORKER_BYTES))


class Cluster:
    """Starts or joins the cluster when the first chunk comes. `light` work gets a worker a core."""

    def __init__(self, request: Request, light: bool = False) -> None:
        self._address = request.scheduler
        self._workers = self.threads = 0
        if not self._address:
            cores = available_cores()
            self._workers = min(request.workers or _default_workers(request, light), cores)
            self.threads = cores // self._workers
        self._client: Client | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _connect(self) -> Client:
        if self._address:
            try:
                return self._exits.enter_context(Client(self._address, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise EmocacheError(f"No Dask scheduler answers at {self._address}: {error}") from error
        self._exits.enter_context(dask.config.set(_LOCAL))
        cluster = LocalCluster(
            n_workers=self._workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            preload=[__name__],
        )
        self._exits.enter_context(cluster)
        return self._exits.enter_context(Client(cluster, set_as_default=False))

    def map(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, bool]]:
        client = self._client = self._client or self._connect()
        chunks, finished = iter(chunks), as_completed(loop=client.loop)
        running: dict[Future, Chunk] = {}
        try:
            while True:
                room = 2 * max(1, self._workers or len(client.nthreads())) - len(running)
                for chunk in islice(chunks, max(0, room)):
                    future = client.submit(_work, chunk, pure=False)
                    running[future] = chunk
                    finished.add(future)
                if not running:
                    return
                future = next(finished)
                chunk, error = running.pop(future), future.exception()
                # A finished task that is still held would run again if its worker died.
                future.release()
                if error and not isinstance(error, KilledWorker):
                    raise error
                yield chunk, error is None
        finally:
            client.cancel(list(running))
