"""Checkpoints and model.pt: versioned, checksummed and written atomically."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch

from datamodules.errors import InputError
from datamodules.io.storage import open_atomic

TENSOR_FORMAT = 3


def save_tensors(contents: dict[str, Any], path: Path, backup_path: Path | None = None) -> None:
    buffer = io.BytesIO()  # Writing directly to a full disk, torch would hide the OSError.
    torch.save(contents | {"format": TENSOR_FORMAT}, buffer)
    with open_atomic(path, backup_path) as file:
        file.write(buffer.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    contents = torch.load(path, map_location="cpu", weights_only=True)
    if contents["format"] > TENSOR_FORMAT:
        raise InputError(f"{path} has format {contents['format']}. Upgrade reshift to open it.")
    return contents


def is_valid_archive(path: Path) -> bool:
    """torch's files are zip archives with checksums, which torch itself does not verify."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        return False
