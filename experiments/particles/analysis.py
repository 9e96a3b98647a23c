"""Each particle's class, and each view's orientation, from the crops."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from datamodules.io.added_classes import include_unknown
from datamodules.io.listing import UNKNOWN, get_class_index, normalise_class_name
from experiments.deploy.predict import Predictor
from experiments.particles import orientation
from experiments.particles.census import Census
from experiments.particles.extraction import Extraction, format_crop_name

CHUNK_SIZE = 512
ALL_PARTICLES = "all"  # The only class without a model.


class Analysis(NamedTuple):
    classes: list[str]
    labels: np.ndarray  # By particle.
    confidence: np.ndarray
    directions: np.ndarray  # (detections, 3). NaN unless the class is a solid.


def get_shape(label: str) -> str:
    return normalise_class_name(label).removesuffix("s")


def analyse_particles(
    directory: Path, extraction: Extraction, census: Census, predictor: Predictor | None
) -> Analysis:
    rows, count = extraction.detections, census.particle_count
    directions = np.full((len(rows), 3), np.nan, np.float32)
    if predictor is None:
        return Analysis([ALL_PARTICLES], np.zeros(count, dtype=int), np.ones(count), directions)

    def list_crops(indices: np.ndarray) -> list[Path]:
        numbers = extraction.frame_numbers[rows["frame_index"][indices]]
        return [directory / name for name in map(format_crop_name, numbers, rows["track"][indices])]

    classes = include_unknown(predictor.classes)
    votes = np.zeros((count, len(classes)), np.float32)
    unknown_index = get_class_index(UNKNOWN, classes, "")
    for indices in _split_chunks(_select_voters(census)):
        predictions = predictor.predict(list_crops(indices))
        for particle, prediction in zip(census.particles[indices], predictions, strict=True):
            if prediction.stranger:
                votes[particle, unknown_index] += 1
            else:
                votes[particle, : len(predictor.classes)] += list(prediction.probabilities.values())
    labels, shapes = votes.argmax(axis=1), np.array(list(map(get_shape, classes)))
    counted = np.flatnonzero(census.particles >= 0)
    solids = counted[np.isin(shapes[labels[census.particles[counted]]], orientation.SHAPES)]
    for indices in _split_chunks(solids):
        crops = [np.asarray(Image.open(file)) for file in list_crops(indices)]
        view_shapes = shapes[labels[census.particles[indices]]].tolist()
        directions[indices] = orientation.estimate_directions(crops, view_shapes)
    return Analysis(classes, labels, votes.max(axis=1) / votes.sum(axis=1), directions)


def _select_voters(census: Census) -> np.ndarray:
    """Consecutive views are alike, so only a particle's views 1, 4, 9, 16 and so on vote."""
    indices = np.flatnonzero(census.is_measured)
    indices = indices[np.argsort(census.particles[indices], kind="stable")]
    particles = census.particles[indices]
    view_numbers = np.arange(len(indices)) - np.searchsorted(particles, particles) + 1
    return indices[np.sqrt(view_numbers) % 1 == 0]


def _split_chunks(indices: np.ndarray) -> list[np.ndarray]:
    return [indices[start : start + CHUNK_SIZE] for start in range(0, len(indices), CHUNK_SIZE)]
