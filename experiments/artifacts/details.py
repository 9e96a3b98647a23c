"""details.npz: for each pool image, what the labelling page needs to explain its label."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.io.storage import open_atomic

TOP_CLASS_COUNT = 5


class ImageDetails(NamedTuple):
    """The first five have a row per pool image, sorted by path."""

    top_classes: np.ndarray
    top_probabilities: np.ndarray
    vectors: np.ndarray  # Of unit length, with each domain's mean removed.
    is_suspect: np.ndarray  # The user's label, which the model contradicts.
    is_disputed: np.ndarray  # The review contradicts the classifier.
    queue: np.ndarray  # The indices of the images to label next, best first.
    source_paths: np.ndarray  # A sample of each class.
    source_labels: np.ndarray
    source_vectors: np.ndarray

    def find_similar(self, index: int, is_candidate: np.ndarray, count: int) -> np.ndarray:
        """Return the indices of the nearest other pool images among the candidates."""
        indices = np.flatnonzero(is_candidate)
        indices = indices[indices != index]
        return indices[np.argsort(-(self.vectors[indices] @ self.vectors[index]))[:count]]


def write_details(file: Path, details: ImageDetails) -> None:
    np.savez(buffer := io.BytesIO(), format=1, **details._asdict())
    with open_atomic(file) as stream:
        stream.write(buffer.getbuffer())


def read_details(file: Path) -> ImageDetails | None:
    """A run from an earlier release has none."""
    if not file.exists():
        return None
    with np.load(file) as arrays:
        return ImageDetails(*(arrays[name] for name in ImageDetails._fields))
