"""A content-addressed cache of one float16 feature vector per image."""

import hashlib
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from math import ceil
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np
import torch

from datamodules.concurrency import map_batches_per_core
from datamodules.io.decoding import DECODER_VERSION
from datamodules.io.image_cache import CachedImages, ProgressTracker
from datamodules.io.storage import create_private_cache

LOCK_TIMEOUT_SECONDS = 600
CREATE_QUERY = "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)"
SELECT_QUERY = "SELECT vector FROM vectors WHERE digest = ?"


class FeatureExtractorSpec(NamedTuple):
    cache_key: str  # Identifies everything but the images and their decoding.
    load_network: Callable[[], torch.nn.Module]  # Called only on a cache miss.
    device: torch.device
    batch_size: int


class ExtractionJob(NamedTuple):
    images: CachedImages
    spec: FeatureExtractorSpec
    indices: list[int]  # Of the images whose features are missing.


def plan_extraction(
    images: CachedImages, rank_slice: slice, spec: FeatureExtractorSpec
) -> ExtractionJob:
    distinct = list({digest: i for i, digest in enumerate(images.digests)}.items())[rank_slice]
    with _open_database(images, spec) as database:
        missing = [i for key, i in distinct if not database.execute(SELECT_QUERY, [key]).fetchone()]
    return ExtractionJob(images, spec, missing)


def run_extraction(jobs: Sequence[ExtractionJob], track: ProgressTracker) -> None:
    """The jobs share one progress bar, so that its time left is that of the whole extraction."""
    if batch_count := sum(ceil(len(job.indices) / job.spec.batch_size) for job in jobs):
        batches = chain.from_iterable(map(_extract_batches, jobs))
        deque(track(batches, batch_count, "Extracting features"), maxlen=0)


def _extract_batches(job: ExtractionJob) -> Iterator[None]:
    """Commit each batch as it completes."""
    images, spec, size = job.images, job.spec, job.spec.batch_size
    with _open_database(images, spec) as database:
        # An earlier job may have had the same images.
        missing = plan_extraction(images, slice(None), spec).indices if job.indices else []
        if not (missing := sorted(set(missing) & set(job.indices))):
            return
        network = spec.load_network()

        def read_batch(start: int) -> tuple[list[int], torch.Tensor]:
            indices = missing[start : start + size]
            # Rounding depends on the batch size, so the last batch is padded.
            return indices, torch.from_numpy(images.pixels[np.resize(indices, size)])

        def extract_batch(batch: tuple[list[int], torch.Tensor]) -> list[tuple[bytes, bytes]]:
            indices, pixels = batch
            features = network(pixels.to(spec.device).permute(0, 3, 1, 2)).half().cpu().numpy()
            return [(images.digests[k], features[i].tobytes()) for i, k in enumerate(indices)]

        # This thread reads and stores batches while the network runs in others.
        batches = map(read_batch, range(0, len(missing), size))
        for rows in map_batches_per_core(extract_batch, batches, spec.device):
            with database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            yield


def read_features(images: CachedImages, spec: FeatureExtractorSpec, output: np.ndarray) -> None:
    with _open_database(images, spec) as database:
        for index, digest in enumerate(images.digests):
            if not (row := database.execute(SELECT_QUERY, [digest]).fetchone()):
                raise OSError("The feature cache was pruned during the run")
            output[index] = np.frombuffer(row[0], np.float16)


@contextmanager
def _open_database(images: CachedImages, spec: FeatureExtractorSpec) -> Iterator[Connection]:
    key = repr((DECODER_VERSION, *images.options, spec.cache_key)).encode()
    file = create_private_cache("features") / f"{hashlib.sha256(key).hexdigest()[:32]}.sqlite"
    file.touch()  # The modification time is the last use, for pruning.
    try:
        with closing(sqlite3.connect(file, timeout=LOCK_TIMEOUT_SECONDS)) as database:
            database.execute(CREATE_QUERY)
            yield database
    except sqlite3.Error as error:
        raise OSError(f"The feature cache {file} failed ({error}). It is safe to delete") from None
