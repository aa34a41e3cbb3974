"""Fetching one published file. It appears whole, or not at all."""

import hashlib
import shutil
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from emocache.errors import WeightsError
from emocache.models.pretrained.records import File


def _receive(url: str, target: Path) -> None:
    import httpx
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response:
            if not response.is_success:
                raise WeightsError(f"the server answered {response.status_code}")
            with target.open("wb") as file, Progress(*columns, console=console, redirect_stdout=False) as bar:
                size = int(response.headers.get("content-length", 0)) or None
                task = bar.add_task(url.rpartition("/")[2], total=size)
                for block in response.iter_bytes():
                    file.write(block)
                    bar.update(task, completed=response.num_bytes_downloaded)
    except httpx.HTTPError as error:
        raise WeightsError(f"the download broke off ({error})") from error
    with target.open("rb") as file:
        start = file.read(512).lstrip().lower()
    if not start or start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        raise WeightsError("the server sent a web page, or nothing, in its place")


def download(file: File, target: Path) -> None:
    """Raises `WeightsError` with the cause alone."""
    with (
        FileLock(target.with_name(f".{target.name}.lock")),
        tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch,
    ):
        if target.is_file():
            return
        received = Path(scratch, "received")
        _receive(file.url, received)
        if file.member:
            archive, received = received, Path(scratch, "member")
            try:
                with (
                    zipfile.ZipFile(archive) as members,
                    members.open(file.name) as member,
                    received.open("wb") as out,
                ):
                    shutil.copyfileobj(member, out)
            except (zipfile.BadZipFile, KeyError) as error:
                raise WeightsError(f"the archive is not the one expected ({error})") from error
        if file.sha256:
            with received.open("rb") as content:
                if hashlib.file_digest(content, "sha256").hexdigest() != file.sha256:
                    raise WeightsError("the file does not have the published checksum")
        received.replace(target)
