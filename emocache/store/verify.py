"""Finding damage: every immutable file is checked against the hash in its name."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from emocache.store.files import is_sound, read_table
from emocache.store.manifest import NAME, read_manifest

DAMAGED = ".damaged"
HASH = "[0-9a-f]" * 32


def verify(root: Path) -> tuple[int, dict[str, str]]:
    """How many files were checked, and what is wrong with each bad one, by its path in the store.

    A damaged file is renamed, so that the next run finds its rows pending.
    """
    tables = read_manifest(root / NAME).tables
    patterns = (f"snapshots/{HASH}.parquet", f"shards/**/{HASH}.parquet", f"shards/**/{HASH}.h5")
    present = {path.relative_to(root).as_posix() for pattern in patterns for path in root.glob(pattern)}
    with ThreadPoolExecutor(4) as pool:
        sound = dict(zip(present, pool.map(lambda file: is_sound(root / file), present), strict=True))
    expected = set(tables.values())
    for name, file in tables.items():
        if name.startswith("_") and name.endswith("_shards") and sound.get(file):
            # `gc` may have taken a corpus stage's earlier tables.
            expected.update(
                own for own in read_table(root / file)["file"].to_pylist() if "/tables/" not in own
            )

    problems = dict.fromkeys(expected - present, "is missing")
    for file in present:
        if not sound[file]:
            problems[file] = "fails its checksum"
            with suppress(OSError):  # a read-only store can still be checked
                (root / file).replace(root / f"{file}{DAMAGED}")
    for name, file in tables.items():
        copy = root / "tables" / f"{name}.parquet"
        is_copied = not name.startswith("_") and sound.get(file)
        if is_copied and not (copy.is_file() and copy.read_bytes() == (root / file).read_bytes()):
            problems[f"tables/{copy.name}"] = "is not the published table"
    return len(present), dict(sorted(problems.items()))
