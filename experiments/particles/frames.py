"""Read a recording as a stream of 8-bit grey frames."""

import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.errors import InputError
from datamodules.io import levels
from datamodules.io.decoding import DecodeFailure, measure_page, read_upright_image
from datamodules.io.listing import list_visible_entries
from datamodules.io.readers import Page, has_missing_pages, list_pages

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
# Files that cameras and people put beside frames.
SIDECAR_SUFFIXES = {
    ".cih",
    ".cihx",
    ".csv",
    ".ini",
    ".json",
    ".log",
    ".md",
    ".txt",
    ".xml",
    ".yaml",
}
MAX_THREAD_COUNT, LEVEL_SAMPLE_SIZE = 8, 10


def iterate_frames(path: Path) -> Iterator[np.ndarray]:
    """`path` is a directory of frames, an image stack or a video."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    is_video = path.is_file() and path.suffix.casefold() in VIDEO_SUFFIXES
    shape = None
    for index, frame in enumerate(_read_video(path) if is_video else _read_images(path)):
        if frame.shape != (shape := shape or frame.shape):
            raise InputError(
                f"Frame {index} of {path} has the shape {frame.shape}, but the first has {shape}."
            )
        yield frame


def _read_video(file: Path) -> Iterator[np.ndarray]:
    capture, count = cv2.VideoCapture(str(file.absolute()), cv2.CAP_FFMPEG), 0
    try:
        expected_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        while (frame := capture.read()[1]) is not None:
            count += 1
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    finally:
        capture.release()
    if not count:
        raise InputError(f"{file} is not a readable video. It may be truncated.")
    if count < expected_count - 1:  # Some containers give only a rounded duration.
        raise InputError(
            f"{file} is truncated: it ends after {count:,} of {expected_count:,} frames."
        )


def _get_sort_key(path: Path) -> list[object]:
    """frame2 comes before frame10."""
    return [
        int(part) if index % 2 else part
        for index, part in enumerate(re.split(r"([0-9]+)", path.name))
    ]


def _iterate_pages(path: Path) -> Iterator[Page | InputError]:
    """Errors are yielded, so that the frames before them are still delivered."""
    entries = list_visible_entries(path) if path.is_dir() else [path]
    files = [
        file
        for file in entries
        if not file.is_dir() and file.suffix.casefold() not in SIDECAR_SUFFIXES
    ]
    if not files:
        raise InputError(
            f"{path} has no frames. Pass a directory of images, a TIFF stack or a video."
        )
    for file in sorted(files, key=_get_sort_key):
        try:
            yield from (pages := list_pages(file))
            if (len(pages) > 1 or file == path) and has_missing_pages(pages[-1]):
                raise ValueError(f"is truncated after {len(pages):,} pages")
        except Exception as error:
            yield _describe_failure(file, error)


def _describe_failure(file: Path, error: Exception) -> InputError:
    return InputError(f"{file} cannot be read: {DecodeFailure.from_exception(error).reason}.")


def _read_images(path: Path) -> Iterator[np.ndarray]:
    ranges = []
    for _, page in zip(range(LEVEL_SAMPLE_SIZE), _iterate_pages(path), strict=False):
        try:
            ranges.append(measure_page(page)[0] if isinstance(page, Page) else None)
        except Exception:  # It is reported below, in its turn.
            break
    table = levels.infer_levels(filter(None, ranges), {})

    def decode_page(page: Page | InputError) -> np.ndarray:
        if isinstance(page, InputError):
            raise page
        try:
            return np.asarray(read_upright_image(page, table, "L"))
        except Exception as error:
            raise _describe_failure(page.path, error) from None

    return map_with_prefetch(
        decode_page, _iterate_pages(path), min(get_available_cpu_count(), MAX_THREAD_COUNT)
    )
