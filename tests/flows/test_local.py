import pytest

from emocache.flows.local import cpu_workers

GB = 1 << 30


@pytest.mark.parametrize(
    ("cores", "memory", "seconds", "light", "workers"),
    [
        (2, 16 * GB, 300, False, 2),
        (2, 16 * GB, 20, False, 1),
        (2, 4 * GB, 300, False, 1),
        (1, GB // 2, 300, False, 1),
        (16, 128 * GB, 9000, False, 16),
        (16, 28 * GB, 9000, False, 8),  # Nine would fit, and leave seven cores idle.
        (2, 4 * GB, 1, True, 2),
        (64, 128 * GB, 9000, True, 8),
    ],
)
def test_a_worker_a_core_where_the_work_and_the_memory_allow(cores, memory, seconds, light, workers):
    assert cpu_workers(cores, memory, seconds, light) == workers
