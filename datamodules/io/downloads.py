"""Resumable downloads with checksums, and archive extraction."""

import hashlib
import lzma
import shutil
import sys
import tarfile
import zipfile
import zlib
from http import HTTPStatus
from math import ceil
from pathlib import Path
from typing import NamedTuple

import requests
from filelock import FileLock
from rich.console import Console
from rich.progress import track

from datamodules.errors import InputError
from datamodules.io.storage import create_private_cache, hash_file

READ_TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**20
DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError)


class Download(NamedTuple):
    name: str
    url: str
    checksum: str  # Such as md5:0123...


def download_file(download: Download, directory: Path) -> Path:
    """Return the verified file in `directory`. An existing file is never replaced."""
    file = directory / download.name
    hint = f"Download {download.name} ({download.checksum}) manually, and save it as {file}."
    if file.exists():
        if not _has_checksum(file, download.checksum):
            raise InputError(f"{file} has the wrong checksum, and may be truncated. {hint}")
        return file
    directory.mkdir(parents=True, exist_ok=True)
    partial = directory / f".{download.name}.partial"
    with FileLock(f"{partial}.lock"):
        if file.exists():
            return file
        print(f"Downloading {download.url}", file=sys.stderr)
        try:
            received = _resume_download(download.url, partial)
        except requests.RequestException as error:
            failure = f"{download.url} failed ({type(error).__name__})"
            raise InputError(f"{failure}. Repeat the command to resume. Or: {hint}") from None
        if not _has_checksum(received, download.checksum):
            received.unlink()
            raise InputError(f"{download.url} sent a file with the wrong checksum. {hint}")
        received.rename(file)
        partial.unlink(missing_ok=True)
    return file


def _has_checksum(file: Path, checksum: str) -> bool:
    algorithm, _, expected = checksum.partition(":")
    return hash_file(file, algorithm) == expected


def _resume_download(url: str, partial: Path) -> Path:
    """A response that ignores the range may be a quota page, so it goes to a separate file."""
    downloaded_bytes = partial.stat().st_size if partial.exists() else 0
    # Range offsets refer to encoded bytes, so disable content encoding.
    headers = {"Range": f"bytes={downloaded_bytes}-"} if downloaded_bytes else {}
    headers["Accept-Encoding"] = "identity"
    with requests.get(url, headers=headers, stream=True, timeout=READ_TIMEOUT_SECONDS) as response:
        if downloaded_bytes and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return partial  # The partial file is complete.
        response.raise_for_status()
        total = ceil(int(response.headers.get("Content-Length", 0)) / CHUNK_BYTES) or None
        console = Console(stderr=True)
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        is_restarted = downloaded_bytes and not is_resumed
        received = partial.with_suffix(".restarted") if is_restarted else partial
        with received.open("ab" if is_resumed else "wb") as stream:
            chunks, hidden = response.iter_content(CHUNK_BYTES), not console.is_terminal
            stream.writelines(track(chunks, "Download", total, console=console, disable=hidden))
    return received


def extract_archive(archive: Path, destination: Path) -> None:
    """`destination` appears only after extraction completes."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{destination.name}.partial")
    with FileLock(f"{partial}.lock"):
        if destination.exists():
            return
        print(f"Extracting {archive} into {destination}", file=sys.stderr)
        shutil.rmtree(partial, ignore_errors=True)
        try:
            if zipfile.is_zipfile(archive):
                shutil.unpack_archive(archive, partial, "zip")
            else:
                _extract_tar(archive, partial)
        except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, *DECOMPRESSION_ERRORS):
            shutil.rmtree(partial, ignore_errors=True)
            raise InputError(f"{archive} is not a complete zip or tar archive.") from None
        partial.mkdir(exist_ok=True)
        partial.rename(destination)


def _extract_tar(archive: Path, destination: Path) -> None:
    """Extract only regular files. `extractall` has no safe filter before Python 3.11.4."""
    with tarfile.open(archive) as tar:
        for member in tar:
            path = destination / member.name
            if not path.resolve().is_relative_to(destination.resolve()):
                raise InputError(f"{archive} contains a path outside itself: {member.name}")
            if member.isfile() or member.islnk():
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(tar.extractfile(member), file)  # type: ignore[arg-type]


def resolve_directory(path: Path) -> Path:
    """Return a directory unchanged, or an archive's extracted copy in the cache."""
    if not path.is_file():
        return path
    status = path.stat()
    key = hashlib.sha256(repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode())
    directory = create_private_cache("unpacked") / key.hexdigest()[:16]
    extract_archive(path, directory)
    directory.touch()  # The modification time is the last use, for pruning.
    return directory
