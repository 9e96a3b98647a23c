"""Decode each set of images once, into a content-addressed, memory-mapped file."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.io.decoding import (
    DECODER_VERSION,
    DecodeFailure,
    DecodeOptions,
    ImageMetadata,
    decode_images,
)
from datamodules.io.listing import FileList, format_page_name, parse_page_name
from datamodules.io.readers import Page
from datamodules.io.storage import create_private_cache, write_text_atomic

FLUSH_INTERVAL_SECONDS = 5
SCAN_CHUNK_SIZE, MAX_SCAN_THREAD_COUNT = 32, 4  # Parsing headers holds the GIL, unlike hashing.

ProgressTracker = Callable[[Iterable[Any], int, str], Iterable[Any]]


def skip_progress(items: Iterable[Any], total: int, description: str) -> Iterable[Any]:
    return items


class ScanResult(NamedTuple):
    """By name. A stack has one name per page."""

    metadata: dict[str, ImageMetadata]  # Sorted by digest, so file names cannot affect training.
    labels: dict[str, int]
    errors: dict[str, str]


class CachedImages(NamedTuple):
    names: list[str]
    digests: list[bytes]
    pixels: np.ndarray  # (n, size, size, 3), uint8
    options: DecodeOptions
    errors: dict[str, str]  # By name, for the images that were left out.


def scan_files(
    files: FileList, track: ProgressTracker, read_metadata: Callable[[Path], list[ImageMetadata]]
) -> ScanResult:
    def read_entry(name: str) -> dict[str, ImageMetadata] | DecodeFailure:
        file_name, page_index = parse_page_name(files.root, name)
        try:
            pages = read_metadata(files.root / file_name)
            if page_index is not None and page_index >= len(pages):
                raise ValueError(f"has only {len(pages)} pages")
        except Exception as error:
            return DecodeFailure.from_exception(error)
        indices = range(len(pages)) if page_index is None else [page_index]
        return {format_page_name(file_name, i, len(pages)): pages[i] for i in indices}

    def read_chunk(start: int) -> list[dict[str, ImageMetadata] | DecodeFailure]:
        return list(map(read_entry, names[start : start + SCAN_CHUNK_SIZE]))

    names, metadata, labels, errors = (
        list(files.labels),
        dict[str, ImageMetadata](),
        dict[str, int](),
        {},
    )
    thread_count = min(get_available_cpu_count(), MAX_SCAN_THREAD_COUNT)
    chunks = map_with_prefetch(read_chunk, range(0, len(names), SCAN_CHUNK_SIZE), thread_count)
    entries = track(chain.from_iterable(chunks), len(names), "Checking images")
    for name, entry in zip(names, entries, strict=True):
        if isinstance(entry, DecodeFailure):
            errors[name] = entry.reason
        else:
            metadata |= entry
            labels |= dict.fromkeys(entry, files.labels[name])
    return ScanResult(
        dict(sorted(metadata.items(), key=lambda item: item[1].digest)), labels, errors
    )


def load_images(scan: ScanResult, options: DecodeOptions, track: ProgressTracker) -> CachedImages:
    names, pages = list(scan.metadata), [metadata.page for metadata in scan.metadata.values()]
    key = hashlib.sha256(repr((DECODER_VERSION, *options)).encode())
    key.update(b"".join(metadata.digest for metadata in scan.metadata.values()))
    file = create_private_cache("images") / f"{key.hexdigest()[:32]}.uint8"
    with FileLock(file.with_suffix(".lock")):
        failures = _populate_cache(file, pages, options, track)
        errors = scan.errors | {
            names[int(index)]: reason for index, (reason, _) in failures.items()
        }
        names = [name for name in names if name not in errors]
        shape = (len(names), options.size, options.size, 3)
        pixels = np.memmap(file, np.uint8, "r", shape=shape) if names else np.empty(shape, np.uint8)
    return CachedImages(names, [scan.metadata[n].digest for n in names], pixels, options, errors)


def _populate_cache(
    file: Path, pages: list[Page], options: DecodeOptions, track: ProgressTracker
) -> dict[str, DecodeFailure]:
    """Append the missing images to `file`, and return the failures by index into `pages`.

    A sibling progress file records how many images are flushed to disk. Later bytes are discarded.
    """
    progress_file = file.with_suffix(".progress")
    count, stored = json.loads(progress_file.read_bytes()) if progress_file.exists() else (0, {})
    failures = {index: DecodeFailure(*failure) for index, failure in stored.items()}
    length = (count - len(failures)) * 3 * options.size**2
    is_incomplete = not file.exists() or file.stat().st_size < length
    if is_incomplete or any(failure.is_transient for failure in failures.values()):
        count, failures, length = 0, {}, 0
        progress_file.unlink(missing_ok=True)
        file.unlink(missing_ok=True)  # Not truncated: another process may have mapped it.
    file.touch()  # The modification time is the last use, for pruning.
    if count == len(pages):
        return failures
    with file.open("ab") as stream:
        stream.truncate(length)
        next_flush_time = time.monotonic() + FLUSH_INTERVAL_SECONDS
        results = decode_images(pages[count:], options)
        for result in track(results, len(pages) - count, "Decoding images"):
            if isinstance(result, DecodeFailure):
                failures[str(count)] = result
            else:
                stream.write(result.tobytes())
            count += 1
            if count == len(pages) or time.monotonic() >= next_flush_time:
                stream.flush()
                os.fsync(stream.fileno())
                write_text_atomic(progress_file, json.dumps([count, failures]))
                next_flush_time = time.monotonic() + FLUSH_INTERVAL_SECONDS
    return failures
