"""What runs in a Dask worker, which never imports Prefect."""

import gc
import signal
import threading
from dataclasses import replace

from distributed import get_worker

from emocache.engine.worker import Chunk, run_chunk
from emocache.models.pretrained.runtime import gpu_count, resolve_device

_one_chunk_at_a_time = threading.Lock()


def work(chunk: Chunk) -> int:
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


def dask_teardown(worker: object) -> None:
    """The process is about to end, and would first collect every object of every library."""
    gc.freeze()
