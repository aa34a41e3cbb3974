"""Durable writes, and immutable files that are named by the hash of their bytes."""

import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from emocache.errors import DamageError

if TYPE_CHECKING:
    import pyarrow as pa

TEMPORARY = ".tmp-"
REPAIR = "Run `emocache verify`, then `emocache preprocess` to rebuild it."


def digest(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def digest_values(*values: object) -> str:
    """Hash plain Python values, the same way on every machine."""
    return digest(ascii(values).encode())


def write_atomic(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, and after a power cut so does the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(TEMPORARY + uuid.uuid4().hex)
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_changed(path: Path, data: bytes) -> None:
    if not (path.is_file() and path.read_bytes() == data):
        write_atomic(path, data)


def name_for(folder: str, suffix: str, data: bytes) -> str:
    return f"{folder}/{digest(data)}{suffix}"


def write_named(root: Path, folder: str, suffix: str, data: bytes) -> str:
    """Keep `data` under its own hash, and return its path in the store."""
    file = name_for(folder, suffix, data)
    write_changed(root / file, data)
    return file


def read_named(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise DamageError(f"{path} is missing. {REPAIR}") from None
    if digest(data) != path.stem:
        raise DamageError(f"{path} fails its checksum. {REPAIR}")
    return data


def is_sound(path: Path) -> bool:
    try:
        read_named(path)
    except DamageError:
        return False
    return True


def encode_table(table: "pa.Table") -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table.combine_chunks(), sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def write_table(root: Path, folder: str, table: "pa.Table") -> str:
    return write_named(root, folder, ".parquet", encode_table(table))


def read_table(path: Path) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(read_named(path))).read(use_threads=False)
