"""The cache records the digest of each CSV that reshift writes, which identifies unedited ones."""

from contextlib import suppress
from pathlib import Path

from datamodules.io.storage import create_private_cache, get_cache_directory, hash_file


def record_output(file: Path) -> None:
    with suppress(OSError):  # Prediction must also work with a read-only home directory.
        (create_private_cache("outputs") / hash_file(file)).touch()


def is_unedited_output(file: Path) -> bool:
    return file.exists() and any(get_cache_directory().glob(f"outputs/**/{hash_file(file)}"))
