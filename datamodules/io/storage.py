"""The cache directory, and atomic file writes."""

import hashlib
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from datamodules.errors import InputError

MOUNT_TABLE = Path("/proc/mounts")
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "ceph", "beegfs", "9p", "fuse.")


def get_cache_directory() -> Path:
    return Path(os.environ.get("RESHIFT_CACHE") or user_cache_path("reshift")).expanduser()


def create_private_cache(section: str) -> Path:
    """Return a cache subdirectory that only the user can read, since it holds their images.

    On a network file system it is per host: locks between hosts are unreliable, and so is SQLite.
    """
    root = get_cache_directory()
    root.mkdir(0o700, parents=True, exist_ok=True)
    directory = root / section
    directory.mkdir(0o700, exist_ok=True)
    with suppress(PermissionError):  # Some file systems have no modes.
        directory.chmod(0o700)
    if _is_on_network(directory):
        directory /= f"host-{socket.gethostname()}"
        directory.mkdir(exist_ok=True)
    return directory


def _is_on_network(directory: Path) -> bool:
    lines = MOUNT_TABLE.read_text(errors="replace").splitlines() if MOUNT_TABLE.exists() else []
    types = {
        Path(point.replace(r"\040", " ")): kind for _, point, kind, *_ in map(str.split, lines)
    }
    path = directory.resolve()
    return next((types[p] for p in (path, *path.parents) if p in types), "").startswith(
        NETWORK_FILE_SYSTEMS
    )


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@contextmanager
def open_atomic(path: Path, backup_path: Path | None = None) -> Iterator[BinaryIO]:
    """Write to a sibling file and rename it to `path`. Callers must ensure a single writer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if backup_path and path.exists():
            path.replace(backup_path)
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Makes the rename durable, where directories support it.
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text_atomic(path: Path, text: str) -> None:
    with open_atomic(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def find_unused_path(path: Path, tag: str) -> Path:
    """Return a sibling such as labels.backup-1.csv."""
    candidates = (path.with_suffix(f".{tag}-{number}{path.suffix}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"--out ({path}) is not empty. Use a new or empty directory.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".reshift-", dir=path.parent) as parent:
        (directory := Path(parent, "output")).mkdir()
        yield directory
        if path.exists():
            path.rmdir()
        directory.rename(path)
