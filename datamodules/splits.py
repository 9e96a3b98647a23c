"""Decode and validate a data set's splits, and separate the labels that training must not see."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.io import levels
from datamodules.io.decoding import DecodeOptions, ImageMetadata, ResizeMode, read_metadata
from datamodules.io.image_cache import (
    CachedImages,
    ProgressTracker,
    ScanResult,
    load_images,
    scan_files,
)
from datamodules.io.listing import UNLABELLED, DatasetIndex

MIN_DEFAULT_SIZE, MAX_DEFAULT_SIZE = 32, 224
MIN_INTENSITY_RANGE, BLANK_SAMPLE_SIZE = 8, 1000
SPLITS = ("source", "pool", "given", "validation", "test")  # "given" is the labelled target.


class EvaluationLabels(NamedTuple):
    pool: np.ndarray  # UNLABELLED where the true label is unknown.
    test: np.ndarray


class DatasetSplits(NamedTuple):
    classes: list[str]
    image_size: int  # The network's input size. Cached images may be larger.
    images: dict[str, CachedImages]  # By split.
    labels: dict[str, np.ndarray]  # By split, without "pool" and "test".
    skipped: dict[Path, str]
    fingerprints: dict[str, str]
    descriptions: dict[str, str]
    source_class_count: int  # With the described ones. Only target labels have the later classes.

    def get_pool_user_labels(self) -> np.ndarray:
        """Return the user's label for each pool image, matched by digest, or UNLABELLED."""
        given = dict(zip(self.images["given"].digests, self.labels["given"], strict=True))
        return np.array([given.get(digest, UNLABELLED) for digest in self.images["pool"].digests])


def load_splits(
    index: DatasetIndex,
    size: int | None,
    crop_ratio: float,
    fit: ResizeMode,
    track: ProgressTracker,
    format1_skipped: Collection[Path] | None = None,
) -> tuple[DatasetSplits, EvaluationLabels]:
    """`format1_skipped` resumes a format-1 run, with the images and levels that it had."""

    @cache  # A file can be in two splits.
    def read_pages(path: Path) -> list[ImageMetadata]:
        if format1_skipped is not None and path in format1_skipped:
            raise ValueError("was skipped when this run started")
        return read_metadata(path)[: None if format1_skipped is None else 1]

    scans = {split: scan_files(getattr(index, split), track, read_pages) for split in SPLITS}
    if index.is_user_data and format1_skipped is None:
        for split in ("source", "given"):
            _remove_conflicting_duplicates(scans[split])
    if size is None:  # Upsampling small images costs time and adds no information.
        median_size = median_low(
            [
                max(m.page.size)
                for m in (scans["source"].metadata or scans["pool"].metadata).values()
            ]
            or [0]
        )
        size = min(max(median_size, MIN_DEFAULT_SIZE), MAX_DEFAULT_SIZE)
    tables = _infer_level_tables(scans) if format1_skipped is None else _infer_format1_tables(scans)
    images, labels, skipped = {}, {}, dict[Path, str]()
    for split, scan in scans.items():
        options = DecodeOptions(round(size / crop_ratio), fit, tables[split])
        images[split] = load_images(scan, options, track)
        labels[split] = np.array([scan.labels[name] for name in images[split].names], np.int64)
        skipped |= {getattr(index, split).root / k: v for k, v in images[split].errors.items()}
    _require_images(index, scans, images, labels)
    if index.is_user_data and format1_skipped is None:
        for split, option in (("source", "--source"), ("pool", "--target")):
            _reject_blank_images(images[split], option)
    fingerprints = {
        s: hash_split(images[s].digests, [index.classes, labels[s].tolist()]) for s in SPLITS
    }
    count = len(index.classes) - index.added_class_count
    fingerprints["source"] = hash_split(
        images["source"].digests, [index.classes[:count], labels["source"].tolist()]
    )
    fingerprints["pool"] = hash_split(images["pool"].digests, images["pool"].names)
    fingerprints["classes"] = hashlib.sha256(json.dumps(index.descriptions).encode()).hexdigest()
    evaluation_labels = EvaluationLabels(labels.pop("pool"), labels.pop("test"))
    splits = DatasetSplits(
        index.classes, size, images, labels, skipped, fingerprints, index.descriptions, count
    )
    return splits, evaluation_labels


def _remove_conflicting_duplicates(scan: ScanResult) -> None:
    names_by_label: dict[bytes, dict[int, str]] = defaultdict(dict)
    for name, metadata in scan.metadata.items():
        names_by_label[metadata.digest][scan.labels[name]] = name
    for name, metadata in list(scan.metadata.items()):
        copies = names_by_label[metadata.digest]
        if len(copies) > 1:
            other = next(copy for label, copy in copies.items() if label != scan.labels[name])
            scan.errors[name] = f"is identical to {other}, which has another class"
            del scan.metadata[name]


def _infer_level_tables(scans: dict[str, ScanResult]) -> dict[str, levels.LevelTable]:
    """Held-out images never set the target's levels, through which they would affect training."""

    def infer(*splits: str, reference: levels.LevelTable) -> dict[str, levels.Levels]:
        ranges = (m.intensity_range for split in splits for m in scans[split].metadata.values())
        return levels.infer_levels(filter(None, ranges), reference)

    source = infer("source", reference={})
    target = source | infer("pool", "given", reference=source)
    return dict.fromkeys(SPLITS, target) | {"source": source}


def _infer_format1_tables(scans: dict[str, ScanResult]) -> dict[str, levels.LevelTable]:
    def get_maximum(*splits: str) -> float:
        entries = (m for split in splits for m in scans[split].metadata.values())
        grey = (m for m in entries if m.intensity_range and "grey" in m.intensity_range.sample_type)
        return max((metadata.max_intensity for metadata in grey), default=0)

    tables: dict[str, levels.LevelTable] = {}
    for split in SPLITS:
        maximum = (split != "source" and get_maximum("pool", "given")) or get_maximum(split)
        white = next((w for w in levels.NOMINAL_WHITE_LEVELS if maximum <= w), maximum)
        tables[split] = levels.create_format1_levels(white)
    return tables


def _require_images(
    index: DatasetIndex,
    scans: dict[str, ScanResult],
    images: dict[str, CachedImages],
    labels: dict[str, np.ndarray],
) -> None:
    def format_cause(split: str, label: int | None = None) -> str:
        file_labels = getattr(index, split).labels | scans[split].labels
        errors = (e for e in images[split].errors.items() if label in (None, file_labels[e[0]]))
        return next((f" For example, {name}: {reason}." for name, reason in errors), "")

    described = {index.classes.index(name) for name in index.descriptions}
    count = len(index.classes) - index.added_class_count
    for label in set(range(count, len(index.classes))) - set(labels["given"].tolist()):
        cause = format_cause("given", label)
        raise InputError(
            f"The class '{index.classes[label]}' has no usable image in --labels.{cause}"
        )
    required = set(range(count)) - described | set(index.source.labels.values())
    for label in required - set(labels["source"].tolist()):
        cause = format_cause("source", label)
        raise InputError(
            f"The class '{index.classes[label]}' has no usable image in --source.{cause}"
        )
    if not len(labels["pool"]):
        cause = format_cause("pool")
        raise InputError(f"The pool is empty: {index.pool.root} has no readable image.{cause}")
    for split in ("given", "validation", "test"):
        if getattr(index, split).labels and not len(labels[split]):
            raise InputError(f"None of the {split} images is usable.{format_cause(split)}")


def _reject_blank_images(images: CachedImages, option: str) -> None:
    if not images.names:
        return
    sample = images.pixels[:BLANK_SAMPLE_SIZE].reshape(-1, 3 * images.options.size**2)
    low, high = np.quantile(sample.min(axis=1), 0.01), np.quantile(sample.max(axis=1), 0.99)
    if high - low < MIN_INTENSITY_RANGE:
        detail = f", with the levels {dict(images.options.levels)}" if images.options.levels else ""
        raise InputError(
            f"The images in {option} are almost blank: their pixels span only {low:.0f} to "
            f"{high:.0f} of 255{detail}. Check that they are exposed images, not masks."
        )


def hash_split(digests: list[bytes], metadata: object) -> str:
    return hashlib.sha256(b"".join(digests) + json.dumps(metadata).encode()).hexdigest()
