"""The pass over the frames: detect, link, and write the crops and the overlay."""

from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from datamodules.errors import InputError
from datamodules.io.storage import open_atomic
from experiments.config.particles import ParticleConfig
from experiments.particles.detection import crop_particle
from experiments.particles.field_of_view import FieldOfView
from experiments.particles.frames import Warn, iterate_frames
from experiments.particles.output_directory import ParticleDirectory
from experiments.particles.stream import DetectedFrame, RecordingDetector
from experiments.particles.tracking import Track, Tracker

FLAGS = ("", "touching", "border", "stationary")
COUNTED, TOUCHING, BORDER, STATIONARY = range(len(FLAGS))
OVERLAY_COLOURS = {"": (0, 200, 0), "touching": (0, 0, 255), "border": (0, 170, 255)}  # BGR
SPLIT_COLOUR = (255, 160, 0)
MEASURES = ("x", "y", "diameter", "length", "width", "angle")
DETECTION_TYPE = np.dtype(
    [
        ("frame_index", "i4"),  # Among the frames that were read.
        ("track", "i4"),  # -1 for none.
        ("flag", "i1"),
        ("is_split", "?"),
        *((name, "f4") for name in (*MEASURES, "speed")),
    ]
)


class Extraction(NamedTuple):
    detections: np.ndarray  # Of `DETECTION_TYPE`, in the frame's coordinates.
    times: np.ndarray  # Of each frame, in nominal intervals.
    frame_numbers: np.ndarray  # Missing frames have numbers too.
    detector: RecordingDetector
    tracker: Tracker
    error: InputError | None  # What ended the recording early.

    def list_crop_names(self, is_selected: np.ndarray) -> list[str]:
        """Only a detection in a track has a crop."""
        rows = self.detections[is_selected & (self.detections["track"] >= 0)]
        return list(map(format_crop_name, self.frame_numbers[rows["frame_index"]], rows["track"]))


def format_crop_name(frame_number: int, track: int) -> str:
    return f"crops/{frame_number:06d}-{track}.png"


def extract_particles(
    recording: Path, output: ParticleDirectory, config: ParticleConfig, warn: Warn
) -> Extraction:
    """Earlier results stay if not even the first frame is readable."""
    chunks: list[np.ndarray] = []
    times: list[float] = []
    numbers: list[int] = []
    error, best_count, previous_time = None, -1, -1.0
    with closing(iterate_frames(recording, warn)) as frames:
        first = next(frames)
        detector = RecordingDetector(config, first.pixels.shape)
        tracker = Tracker((detector.field.width, detector.field.height))
        for backup in output.remove_results():
            warn(
                "earlier_table", f"An earlier table may have been edited, and is now {backup.name}."
            )
        try:
            for frame in detector.iterate_detections(
                islice(chain([first], frames), config.max_frames)
            ):
                tracks = tracker.update(frame.detections, frame.frame.time - previous_time)
                previous_time = frame.frame.time
                times.append(previous_time + tracker.time_offset)
                numbers.append(max(round(previous_time), numbers[-1] + 1 if numbers else 0))
                chunks.append(_tabulate_frame(len(chunks), frame, tracks))
                _write_crops(output.path, numbers[-1], frame, tracks, detector.settings.polarity)
                if len(tracks) > 2 * best_count:  # The first frame may be empty.
                    best_count = len(tracks)
                    _write_overlay(output.overlay_file, frame, detector.field)
        except InputError as cause:
            error = cause
    detections = np.concatenate(chunks)
    detections["x"] += detector.field.left
    detections["y"] += detector.field.top
    return Extraction(detections, np.array(times), np.array(numbers), detector, tracker, error)


def _tabulate_frame(index: int, frame: DetectedFrame, tracks: list[Track | None]) -> np.ndarray:
    rows = []
    for detection, track in zip(frame.detections, tracks, strict=True):
        speed = np.hypot(*track.velocity) if track and track.view_count > 1 else np.nan
        identity = index, track.identifier if track else -1, FLAGS.index(detection.flag)
        rows.append((*identity, detection.is_split, *detection[: len(MEASURES)], speed))
    return np.array(rows, DETECTION_TYPE)


def _write_crops(
    root: Path, number: int, frame: DetectedFrame, tracks: list[Track | None], polarity: int
) -> None:
    for detection, track in zip(frame.detections, tracks, strict=True):
        if track:
            crop = crop_particle(frame.difference, detection, polarity)
            (root / format_crop_name(number, track.identifier)).write_bytes(encode_png(crop))


def encode_png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def _write_overlay(file: Path, frame: DetectedFrame, field: FieldOfView) -> None:
    """What lies outside the field of view is dimmed."""
    image = cv2.cvtColor(frame.frame.pixels // 3, cv2.COLOR_GRAY2BGR)
    is_shown = True if field.mask is None else field.mask[..., None] > 0
    np.copyto(field.crop(image), field.crop(frame.frame.pixels)[..., None], where=is_shown)
    for detection in frame.detections:
        is_piece = detection.is_split and not detection.flag
        colour = SPLIT_COLOUR if is_piece else OVERLAY_COLOURS[detection.flag]
        contour = detection.contour + np.array([field.left, field.top], np.int32)
        cv2.polylines(image, [contour], True, colour, 2 if detection.diameter > 15 else 1)
    with open_atomic(file) as stream:
        stream.write(encode_png(image))
