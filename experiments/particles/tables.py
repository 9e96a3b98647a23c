"""particles.csv, tracks.csv and frames.csv."""

from codecs import BOM_UTF8
from collections.abc import Callable
from math import isnan
from pathlib import Path

import numpy as np

from datamodules.io.csv_files import format_csv
from datamodules.io.storage import open_atomic
from experiments.config.particles import ParticleConfig
from experiments.particles.extraction import COUNTED, FLAGS, MEASURES, format_crop_name
from experiments.particles.output_directory import ParticleDirectory
from experiments.particles.results import Columns, Results

CHUNK_SIZE = 20_000
LENGTH_NAMES = ("x", "y", "diameter", "length", "width")


def write_tables(output: ParticleDirectory, results: Results, has_model: bool) -> None:
    extraction, census, analysis = results.extraction, results.census, results.analysis
    classes = np.array([*analysis.classes, ""], dtype=object)
    confidence = np.append(analysis.confidence, np.nan).astype(float).round(4)

    def list_detection_columns(chunk: slice) -> Columns:
        rows, particles = extraction.detections[chunk], census.particles[chunk]
        numbers = extraction.frame_numbers[rows["frame_index"]]
        measures = {name: rows[name].astype(float).round(2) for name in MEASURES}
        crops = np.array(list(map(format_crop_name, numbers, rows["track"])), dtype=object)
        columns = {"frame": numbers, "x": measures["x"], "y": measures["y"]}
        columns["particle"] = np.where(particles < 0, "", particles.astype(object))
        columns["flag"] = np.array(FLAGS)[census.flags[chunk]]
        columns |= measures | {"speed": results.speeds[chunk].astype(float).round(3)}
        columns["crop"] = np.where(particles < 0, "", crops)
        columns |= _convert_units(columns, results.config, extraction.times[rows["frame_index"]])
        if has_model:
            columns["label"] = classes[results.detection_labels[chunk]]
            columns["confidence"] = confidence[particles]
            columns |= _list_orientations(results, chunk)
        return columns | {"split": np.where(rows["is_split"], "yes", "")}

    _write_columns(output.detections_file, len(extraction.detections), list_detection_columns)
    particles = {k: v.round(3) for k, v in results.particles.items()}
    particles |= _convert_units(particles, results.config)
    if has_model:
        particles |= {"label": classes[analysis.labels], "confidence": confidence[:-1]}
        measured = np.flatnonzero(census.is_measured)
        first_views = measured[np.unique(census.particles[measured], return_index=True)[1]]
        particles |= _list_orientations(results, first_views)
    _write_columns(output.tracks_file, census.particle_count, _slice_columns(particles))
    frames = {"frame": extraction.frame_numbers}
    frames |= _convert_units({}, results.config, extraction.times)
    indices, frame_count = extraction.detections["frame_index"], len(extraction.times)
    for flag, name in enumerate(FLAGS):
        counts = np.bincount(indices[census.flags == flag], minlength=frame_count)
        frames["count" if flag == COUNTED else name] = counts
    for label in np.unique(analysis.labels) if has_model else ():
        counts = np.bincount(indices[results.detection_labels == label], minlength=frame_count)
        frames[f"count_{classes[label]}"] = counts
    _write_columns(output.frames_file, frame_count, _slice_columns(frames))


def _list_orientations(results: Results, indices: slice | np.ndarray) -> Columns:
    tilts, azimuths = (angles[indices] for angles in results.angles)
    columns = {"tilt": tilts, "azimuth": np.where(np.isnan(tilts), np.nan, azimuths)}
    columns |= zip(
        ("axis_x", "axis_y", "axis_z"), results.analysis.directions[indices].T, strict=True
    )
    return {name: values.astype(float).round(3) for name, values in columns.items()}


def _convert_units(
    columns: Columns, config: ParticleConfig, times: np.ndarray | None = None
) -> Columns:
    size, rate, converted = config.pixel_size, config.frame_rate, Columns()
    if size and columns:
        converted |= {f"{name}_mm": columns[name] * size for name in LENGTH_NAMES}
    if rate and times is not None:
        converted["time_s"] = times / rate
    if size and rate and columns:
        converted["speed_mm_s"] = columns["speed"] * size * rate
    return converted


def _slice_columns(columns: Columns) -> Callable[[slice], Columns]:
    return lambda chunk: {name: values[chunk] for name, values in columns.items()}


def _write_columns(file: Path, row_count: int, get_columns: Callable[[slice], Columns]) -> None:
    """NaN is an empty cell."""
    parts = []
    for start in range(0, max(row_count, 1), CHUNK_SIZE):
        columns = get_columns(slice(start, start + CHUNK_SIZE))
        rows = zip(*map(_convert_to_cells, columns.values()), strict=True)
        contents = format_csv(list(columns), rows).removeprefix(BOM_UTF8)
        parts.append(contents.partition(b"\n")[2] if start else contents)
    with open_atomic(file) as stream:
        stream.write(b"" if all(map(bytes.isascii, parts)) else BOM_UTF8)
        stream.writelines(parts)


def _convert_to_cells(values: np.ndarray) -> list[object]:
    if values.dtype.kind != "f":
        return values.tolist()
    return ["" if isnan(value) else float(f"{value:.9g}") for value in values.tolist()]
