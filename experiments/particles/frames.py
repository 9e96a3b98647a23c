"""Read a recording as a stream of 8-bit grey frames, each with its time."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import prod
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import UnidentifiedImageError

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.errors import InputError
from datamodules.io import levels, readers
from datamodules.io.decoding import DecodeFailure, read_upright_image
from datamodules.io.listing import list_visible_entries
from datamodules.io.readers import Page, Samples, has_missing_pages, list_pages
from experiments.particles.video import Video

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
MAX_THREAD_COUNT = 8
MAX_FRAME_PIXELS = 70_000_000
LEVEL_SAMPLE_SIZE = 24
MAX_NOISE_LEVELS = 2  # Of 255. Without particles, a sample's range would stretch its noise.
Item = TypeVar("Item")
Warn = Callable[[str, str], None]  # It gets a code and a message.


class Frame(NamedTuple):
    time: float  # In nominal frame intervals, from the first frame.
    pixels: np.ndarray


def iterate_frames(path: Path, warn: Warn) -> Generator[Frame, None, None]:
    """`path` is a directory of frames, an image stack or a video."""
    shape, previous_time, missing_count = None, -1.0, 0
    frames = _read_video(Video(path, warn)) if _is_video(path) else _read_images(path)
    try:
        for index, frame in enumerate(frames):
            if frame.pixels.shape != (shape := shape or frame.pixels.shape):
                raise InputError(
                    f"Frame {index} of {path} has the shape {frame.pixels.shape}, but the first "
                    f"has {shape}."
                )
            missing_count += max(round(frame.time - previous_time) - 1, 0)
            previous_time = frame.time
            yield frame
    finally:
        if missing_count:
            message = "frames are missing, by the timestamps or file names. Speeds allow for that."
            warn("missing_frames", f"{missing_count:,} {message}")


def _is_video(path: Path) -> bool:
    try:
        if path.is_file():
            list_pages(path)
    except Exception as error:  # Another fault is reported when the image is read.
        return isinstance(error, UnidentifiedImageError)
    return False


def estimate_interval(times: np.ndarray) -> float | None:
    """Return the nominal interval, of which gaps are multiples. None if `times` do not increase."""
    intervals = np.diff(times)
    if not len(intervals) or intervals.min() <= 0:
        return None
    typical = np.median(intervals[intervals < 1.5 * np.quantile(intervals, 0.1)])
    is_single = np.abs(intervals / typical - 1) <= 0.5  # Timestamps may be rounded.
    return float(intervals[is_single].mean())


def _check_size(path: object, size: tuple[int, int]) -> None:
    if prod(size) > MAX_FRAME_PIXELS:
        raise InputError(f"{path} exceeds the limit of {MAX_FRAME_PIXELS:,} pixels in a frame.")


def infer_recording_levels(samples: Iterable[np.ndarray]) -> levels.LevelTable:
    """One pair of levels covers all of `samples`, which have shape (height, width, channels)."""
    ranges, noises = [], []
    for values in samples:
        if values.dtype != np.uint8 and (measured := levels.measure_range(values)):
            ranges.append(measured)
            noises.append(np.nanmedian(np.abs(np.diff(values[::16].astype(np.float32), axis=1))))
    if not ranges:
        return {}
    low, high = min(r.low for r in ranges), max(r.high for r in ranges)
    margin = max(255 / MAX_NOISE_LEVELS * float(np.median(noises)) - (high - low), 0) / 2
    whole = ranges[0]._replace(low=low, high=high)
    ((name, (black, white)),) = levels.infer_levels([whole], {}).items()
    return {
        name: (min(black, low - margin), max(white, high + margin)) if black else (black, white)
    }


def _read_video(video: Video) -> Iterator[Frame]:
    _check_size(video.file, video.size)
    table, interval = None, estimate_interval(video.times)
    if video.is_deep:
        step, samples = max(len(video.times) // LEVEL_SAMPLE_SIZE, 1), []
        with suppress(InputError):  # It is raised below, in its turn.
            for _, pixels in islice(video.iterate_frames(), None, None, step):
                samples.append(pixels[..., None])
        table = infer_recording_levels(samples)
    first_time, time = None, -1.0
    for milliseconds, pixels in video.iterate_frames():
        first_time = milliseconds if first_time is None else first_time
        stated_time = (milliseconds - first_time) / interval if interval else time
        time = stated_time if stated_time > time else time + 1
        if table:
            pixels = levels.scale_to_uint8(pixels, *table["integer grey"])
        yield Frame(time, pixels)


def _list_frame_files(path: Path) -> list[Path]:
    """frame2 comes before frame10."""
    entries = list_visible_entries(path) if path.is_dir() else [path]
    files = [f for f in entries if not f.is_dir() and f.suffix.casefold() not in SIDECAR_SUFFIXES]
    if not files:
        raise InputError(
            f"{path} has no frames. Pass a directory of images, a TIFF stack or a video."
        )
    return sorted(files, key=_split_name)


def _split_name(file: Path) -> list[str | int]:
    parts = re.split(r"([0-9]+)", file.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def read_frame_times(files: Sequence[Path]) -> np.ndarray:
    """Use the number that alone varies between the names, if it mostly has one step."""
    names, indices = list(map(_split_name, files)), np.arange(len(files), dtype=float)
    if len(set(map(len, names))) > 1:
        return indices
    varying = [column for column in zip(*names, strict=True) if len(set(column)) > 1]
    if len(varying) != 1 or isinstance(varying[0][0], str):
        return indices
    numbers = np.array([int(number) - int(varying[0][0]) for number in varying[0]], dtype=float)
    interval = estimate_interval(numbers)
    return numbers / interval if interval else indices


def _list_frame_pages(file: Path) -> list[Page | InputError]:
    """An error is returned, so that the frames before it are still delivered."""
    pages: list[Page] = []
    try:
        pages = list_pages(file)
        if has_missing_pages(pages[-1]):
            raise ValueError(f"is truncated after {len(pages):,} pages")
        if len(pages) > 1 and readers.has_time_and_depth(pages[0]):
            pages = []
            raise ValueError("has both time points and z slices; save one slice, or a projection")
    except Exception as error:
        return [*pages, _describe_failure(file, error)]
    _check_size(file, pages[0].size)
    return [*pages]


def _describe_failure(file: object, error: Exception) -> InputError:
    return InputError(f"{file} cannot be read: {DecodeFailure.from_exception(error).reason}.")


def _sample_evenly(items: Sequence[Item], count: int) -> list[Item]:
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def _iterate_deep_samples(files: Sequence[Path]) -> Iterator[np.ndarray]:
    files = _sample_evenly(files, LEVEL_SAMPLE_SIZE)
    for file in files:
        for page in _sample_evenly(_list_frame_pages(file), LEVEL_SAMPLE_SIZE // len(files)):
            if isinstance(page, Page) and page.has_high_bit_depth:
                with suppress(Exception):  # It is reported in its turn.
                    image = readers.read_page(page)[0]
                    yield (
                        image.values
                        if isinstance(image, Samples)
                        else np.atleast_3d(np.asarray(image))
                    )


def _read_images(path: Path) -> Iterator[Frame]:
    files = _list_frame_files(path)
    table = infer_recording_levels(_iterate_deep_samples(files))

    def iterate_pages() -> Iterator[tuple[float, Page | InputError]]:
        time = -1.0
        for file, gap in zip(files, np.diff(read_frame_times(files), prepend=-1), strict=True):
            pages = _list_frame_pages(file)
            for page in pages:
                yield (time := time + (float(gap) if len(pages) == 1 else 1)), page

    def decode_page(item: tuple[float, Page | InputError]) -> Frame:
        time, page = item
        if isinstance(page, InputError):
            raise page
        try:
            return Frame(time, np.asarray(read_upright_image(page, table, "L")))
        except Exception as error:
            raise _describe_failure(page.path, error) from None

    thread_count = min(get_available_cpu_count(), MAX_THREAD_COUNT)
    return map_with_prefetch(decode_page, iterate_pages(), thread_count)
