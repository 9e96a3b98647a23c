"""Write particles.csv, the crops and the overlay."""

import csv
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from datamodules.errors import InputError
from datamodules.io.csv_files import open_csv
from datamodules.io.storage import open_atomic, write_text_atomic
from experiments.artifacts.run_directory import lock_directory
from experiments.config.particles import ParticleConfig
from experiments.particles.detection import Detection, crop_particle
from experiments.particles.frames import iterate_frames
from experiments.particles.stream import DetectedFrame, RecordingDetector
from experiments.particles.tracking import Track, Tracker

TABLE_NAME, METADATA_NAME, OVERLAY_NAME = "particles.csv", "recording.json", "overlay.png"
REPORT_NAMES = ("summary.json", "report.html", "distributions.png")
HEADER = (
    "frame",
    "x",
    "y",
    "particle",
    "flag",
    "diameter",
    "length",
    "width",
    "angle",
    "speed",
    "crop",
)
OVERLAY_COLOURS = {"": (0, 200, 0), "touching": (0, 0, 255), "border": (0, 170, 255)}  # BGR


@contextmanager
def claim_output_directory(directory: Path, recording: Path) -> Iterator[None]:
    """The directory must be empty, or hold earlier results for the same recording."""
    marker, source = (
        directory / METADATA_NAME,
        json.dumps({"format": 1, "recording": str(recording.resolve())}),
    )
    if not recording.exists():
        raise InputError(f"{recording} does not exist. Check the path.")
    directory.mkdir(parents=True, exist_ok=True)
    is_empty = all(entry.name.startswith(".") for entry in directory.iterdir())
    if not (is_empty or (marker.exists() and marker.read_bytes() == source.encode())):
        raise InputError(
            f"--out ({directory}) has other files, or another recording's. Use a new directory."
        )
    with lock_directory(directory):
        write_text_atomic(marker, source)
        yield


def extract_particles(recording: Path, directory: Path, config: ParticleConfig) -> str:
    """Rows are flushed after each frame, so they survive any failure. Return a summary."""
    detector, tracker = RecordingDetector(config), Tracker()
    frames = detector.iterate_detections(islice(iterate_frames(recording), config.max_frames))
    frame: DetectedFrame | None = next(frames)  # Earlier results stay if not even this is readable.
    _remove_earlier_results(directory)
    index = row_count = 0
    best_count, (scaled_columns, factors) = -1, _get_unit_columns(config)
    with (directory / TABLE_NAME).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow([*HEADER, *scaled_columns])
        while frame:
            tracks = tracker.update(frame.detections)
            for detection, track in zip(frame.detections, tracks, strict=True):
                row = _format_row(index, detection, track)
                if track:
                    crop = crop_particle(frame.difference, detection, detector.settings.polarity)
                    (directory / row["crop"]).write_bytes(cv2.imencode(".png", crop)[1].tobytes())
                scaled = (
                    "" if row[key] == "" else f"{row[key] * factor:.7g}" for key, factor in factors
                )
                writer.writerow([*row.values(), *scaled])
            stream.flush()
            if len(tracks) > 2 * best_count:  # The first frame may be empty.
                best_count = len(tracks)
                _write_overlay(directory / OVERLAY_NAME, frame)
            index, row_count = index + 1, row_count + len(tracks)
            try:
                frame = next(frames, None)
            except InputError as error:
                raise InputError(
                    f"{error} The rows of the first {index:,} frames are in {stream.name}. "
                    f"--max-frames {index} analyses only those."
                ) from None
    kind, sign = (
        "temporal" if detector.is_temporal else "spatial",
        "dark" if detector.settings.polarity < 0 else "bright",
    )
    return (
        f"Frames: {index:,}. Detections: {row_count:,}. Particles: {tracker.particle_count:,}.\n"
        f"Background: {kind}. Particles are {sign}. Threshold: "
        f"{detector.settings.threshold:.0f} grey levels.\n"
        f"Check {directory / OVERLAY_NAME}: green is counted, red is touching, orange is at "
        "the border."
    )


def _remove_earlier_results(directory: Path) -> None:
    """Only the crops that the table lists: the user may have put other files among them."""
    (crops := directory / "crops").mkdir(exist_ok=True)
    if (directory / TABLE_NAME).exists():
        with open_csv(directory / TABLE_NAME) as stream:
            for name in filter(None, (row.get("crop") for row in csv.DictReader(stream))):
                (crops / os.path.basename(name)).unlink(missing_ok=True)  # noqa: PTH119
    for name in REPORT_NAMES:
        (directory / name).unlink(missing_ok=True)


def _get_unit_columns(config: ParticleConfig) -> tuple[list[str], list[tuple[str, float]]]:
    """Return the names of the physical columns, and the column and factor behind each."""
    size, rate, columns = config.pixel_size, config.frame_rate, dict[str, tuple[str, float]]()
    if size:
        columns |= {f"{key}_mm": (key, size) for key in ("x", "y", "diameter", "length", "width")}
    if rate:
        columns["time_s"] = "frame", 1 / rate
    if size and rate:
        columns["speed_mm_s"] = "speed", size * rate
    return list(columns), list(columns.values())


def _get_flag(detection: Detection) -> str:
    return "border" if detection.at_border else "touching" * detection.is_touching


def _format_row(index: int, detection: Detection, track: Track | None) -> dict[str, Any]:
    x, y, diameter, length, width, angle = (round(value, 2) for value in detection[:6])
    speed = round(float(np.hypot(*track.velocity)), 3) if track and track.view_count > 1 else ""
    particle, crop = (
        (track.identifier, f"crops/{index:06d}-{track.identifier}.png") if track else ("", "")
    )
    values = (
        index,
        x,
        y,
        particle,
        _get_flag(detection),
        diameter,
        length,
        width,
        angle,
        speed,
        crop,
    )
    return dict(zip(HEADER, values, strict=True))


def _write_overlay(file: Path, frame: DetectedFrame) -> None:
    image = cv2.cvtColor(frame.pixels, cv2.COLOR_GRAY2BGR)
    for detection in frame.detections:
        colour, thickness = OVERLAY_COLOURS[_get_flag(detection)], 1 + (detection.diameter > 15)
        cv2.polylines(image, [detection.contour], True, colour, thickness)
    with open_atomic(file) as stream:
        stream.write(cv2.imencode(".png", image)[1].tobytes())
