import socket

from tests.builders import TOY, contents, make_data, run_toy, toy_command
from tests.flows.conftest import wait_for


def test_a_separate_cluster_gives_the_same_tables_though_a_worker_is_killed(tmp_path, launch):
    data, store = tmp_path / "data", tmp_path / "store"
    make_data(data, 24)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    launch("scheduler", "--port", port, *local, module="dask")

    def worker():
        return launch(
            "worker", address, "--no-nanny", "--nthreads", 1, *local, module="dask", TOY_SLEEP="0.3"
        )

    doomed = worker()
    command = launch(*toy_command(data, store, "--stages", ",".join(TOY), "--scheduler", address))
    wait_for(lambda: list(store.glob("shards/tint/*/[!.]*.parquet")) or command.poll() is not None)
    doomed.kill()
    worker()
    worker()
    _, errors = command.communicate(timeout=180)
    assert command.returncode == 0, errors
    run_toy(data, tmp_path / "clean")
    assert contents(store) == contents(tmp_path / "clean")
