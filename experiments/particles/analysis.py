"""Add each particle's class and orientation to particles.csv. Per-particle state is on disk."""

import csv
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datamodules.io.csv_files import format_csv, open_csv
from datamodules.io.listing import UNKNOWN, normalise_class_name
from datamodules.io.storage import open_atomic
from experiments.deploy.predict import Predictor
from experiments.particles import orientation
from experiments.particles.extraction import TABLE_NAME
from experiments.particles.statistics import ClassStatistics

COLUMNS = ("label", "confidence", "tilt", "azimuth", "axis_x", "axis_y", "axis_z")
CHUNK_SIZE, MIN_ELONGATION = 512, 1.1
SCHEMA = """
CREATE TABLE particles (id INTEGER PRIMARY KEY, views, diameters, first_frame);
CREATE TABLE votes (id INTEGER, label, total, count, PRIMARY KEY (id, label));
"""
ADD_VIEW = """INSERT INTO particles VALUES (:particle, 1, :diameter, :frame) ON CONFLICT (id)
DO UPDATE SET views = views + 1, diameters = diameters + excluded.diameters"""
ADD_VOTE = """INSERT INTO votes VALUES (?, ?, ?, 1) ON CONFLICT (id, label)
DO UPDATE SET total = total + excluded.total, count = count + 1"""
GET_RESULT = """SELECT label, total / count, views, 1.0 * diameters / views, first_frame
FROM votes JOIN particles USING (id) WHERE id = ? ORDER BY total DESC LIMIT 1"""


def analyse_particles(directory: Path, predictor: Predictor) -> dict[str, ClassStatistics]:
    """Return the statistics by class."""
    statistics: dict[str, ClassStatistics] = {}
    with closing(sqlite3.connect("")) as database:  # A temporary file.
        database.executescript(SCHEMA)
        for rows in _iterate_chunks(directory):
            _collect_votes(database, [row for row in rows if row["particle"]], directory, predictor)
        with open_csv(directory / TABLE_NAME) as table:
            header = [*next(csv.reader(table)), *COLUMNS]
        with open_atomic(directory / TABLE_NAME) as stream:
            has_ascii_names = all(map(str.isascii, predictor.classes))
            stream.write(
                ",".join(header).encode("ascii" if has_ascii_names else "utf-8-sig") + b"\n"
            )
            for rows in _iterate_chunks(directory):
                _describe_views(
                    database, [row for row in rows if row["particle"]], directory, statistics
                )
                # The columns before these hold only our own text, and negative numbers stay
                # numbers.
                contents = format_csv(
                    header, ([row.get(key, "") for key in header] for row in rows)
                )
                stream.write(contents.partition(b"\n")[2])
    return dict(sorted(statistics.items()))


def _iterate_chunks(directory: Path) -> Iterator[list[dict[str, Any]]]:
    with open_csv(directory / TABLE_NAME) as stream:
        reader = csv.DictReader(stream)
        yield from iter(lambda: list(islice(reader, CHUNK_SIZE)), [])


def _collect_votes(
    database: sqlite3.Connection, rows: list[dict[str, Any]], directory: Path, predictor: Predictor
) -> None:
    """Consecutive views are alike, so only views 1, 4, 9, 16 and so on vote."""
    voters = []
    for row in rows:
        database.execute(ADD_VIEW, row | {"diameter": float(row["diameter"])})
        (count,) = database.execute(
            "SELECT views FROM particles WHERE id = ?", [row["particle"]]
        ).fetchone()
        voters += [row] * (isqrt(count) ** 2 == count)
    predictions = predictor.predict([directory / row["crop"] for row in voters])
    for row, prediction in zip(voters, predictions, strict=True):
        votes = {
            label: p * (not prediction.stranger) for label, p in prediction.probabilities.items()
        }
        votes[UNKNOWN] = votes.get(UNKNOWN, 0) + prediction.stranger
        database.executemany(ADD_VOTE, ((row["particle"], *vote) for vote in votes.items()))


def _get_shape(label: str) -> str:
    return normalise_class_name(label).removesuffix("s")


def _describe_views(
    database: sqlite3.Connection,
    rows: list[dict[str, Any]],
    directory: Path,
    statistics: dict[str, ClassStatistics],
) -> None:
    """Fill in COLUMNS, and add the views to `statistics`."""
    results = [database.execute(GET_RESULT, [row["particle"]]).fetchone() for row in rows]
    for row, (label, confidence, *_) in zip(rows, results, strict=True):
        row.update(label=label, confidence=round(confidence, 4))
    if solids := [row for row in rows if _get_shape(row["label"]) in orientation.SHAPES]:
        crops = [np.asarray(Image.open(directory / row["crop"])) for row in solids]
        directions = orientation.estimate_directions(
            crops, [_get_shape(row["label"]) for row in solids]
        )
        values = np.column_stack([*orientation.convert_to_angles(directions), directions]).astype(
            float
        )
        for row, numbers in zip(solids, values.round(3).tolist(), strict=True):
            row.update(zip(COLUMNS[2:], numbers, strict=True))
    for row, (label, _, view_count, diameter, first_frame) in zip(rows, results, strict=True):
        if label not in statistics:
            statistics[label] = ClassStatistics(_get_shape(label))
        if is_first := row["frame"] == first_frame:
            statistics[label].add_particle(diameter)
        in_plane = (
            float(row["angle"])
            if float(row["length"]) > MIN_ELONGATION * float(row["width"])
            else None
        )
        statistics[label].add_view(
            row.get("tilt"), row.get("azimuth", in_plane), 1 / view_count, is_first
        )
