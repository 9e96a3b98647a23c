"""The inputs of `Predictor`: paths, encoded bytes, file objects, PIL images and arrays."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from datamodules.errors import InputError
from datamodules.io.decoding import DecodeFailure, ImageSource
from datamodules.io.listing import PAGE_SUFFIX, format_page_name, list_files_recursively
from datamodules.io.readers import ImageFile, MemoryFile, Samples, list_pages, split_alpha

PathLike = str | os.PathLike[str]
EncodedImage = bytes | bytearray | memoryview
ImageInput = PathLike | EncodedImage | BinaryIO | Image.Image | np.ndarray
Source = ImageFile | Image.Image | Samples
SkipHandler = Callable[[Any, str], None]  # It gets the path, or None for an image in memory.


def warn_skipped(path: Path, reason: str) -> None:
    warnings.warn(f"Skipped {path}: {reason}", stacklevel=2)


def expand_inputs(images: Any) -> tuple[list[Source], SkipHandler]:
    """Only a file that a directory stands for may be skipped: results must align with inputs."""
    is_single = (
        isinstance(images, str | EncodedImage)
        or hasattr(images, "read")
        or not isinstance(images, Iterable)
        or getattr(images, "ndim", 4) < 4
    )
    inputs = [images] if is_single else list(images)
    named_files = {Path(item) for item in inputs if isinstance(item, str | os.PathLike)}

    def handle_skip(path: Path | None, reason: str) -> None:
        if path is None or {path, Path(PAGE_SUFFIX.sub("", str(path)))} & named_files:
            raise InputError(f"{path or 'An image'} cannot be read: {reason}.")
        warn_skipped(path, reason)

    return [source for item in inputs for source in _expand_input(item)], handle_skip


def _expand_input(item: ImageInput) -> Sequence[Source]:
    if isinstance(item, str | os.PathLike):
        return list_input_files([item])
    if isinstance(item, Image.Image):
        return [item.copy()]  # Loads it here: a lazy image cannot be shared between threads.
    if isinstance(item, io.TextIOBase):
        raise InputError("A file object is in text mode. Open it with 'rb'.")
    if hasattr(item, "read"):
        return [MemoryFile(item.read())]
    if isinstance(item, EncodedImage):
        return [MemoryFile(bytes(item))]
    array = np.asarray(item)
    has_valid_shape = array.size and array.ndim > 1 and array.shape[2:] in ((), (1,), (3,), (4,))
    if array.dtype.kind not in "uif" or not has_valid_shape:
        expected = "numbers of shape (height, width) or (height, width, 1, 3 or 4 channels)"
        raise InputError(f"An array is {array.dtype} of shape {array.shape}. Expected {expected}.")
    return [split_alpha(array)]


def list_input_files(paths: Iterable[PathLike]) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, paths):
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist. Check the path.")
        files += [path / name for name in list_files_recursively(path)] if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def iterate_pages(
    sources: Iterable[Source], on_skip: SkipHandler
) -> Iterator[tuple[str | None, ImageSource]]:
    """Yield each image with its name, which is None if it is in memory."""
    for source in sources:
        if not isinstance(source, ImageFile):
            yield None, source
            continue
        path = source if isinstance(source, Path) else None
        try:
            pages = list_pages(source)
        except Exception as error:
            on_skip(path, DecodeFailure.from_exception(error).reason)
            continue
        for index, page in enumerate(pages):
            yield format_page_name(str(path), index, len(pages)) if path else None, page
