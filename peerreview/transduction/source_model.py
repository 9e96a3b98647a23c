"""What the source teaches: a ridge classifier, and how far the class names can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from peerreview.recipe import Recipe
from peerreview.transduction.evidence import Evidence, normalise_parts

MAX_NAME_SCALE = 112.0  # The factor from cosines to logits with which SigLIP 2 was trained.
MAX_SAMPLE_SIZE = 2000  # Images are in random order, so a prefix is a random sample.


class SourceModel(NamedTuple):
    """Every class has the same total weight in these statistics."""

    centre: np.ndarray
    cosine_centre: np.ndarray
    class_means: np.ndarray  # (classes, dim), of the centred unit vectors.
    covariance: np.ndarray
    weight: np.ndarray  # (dim, classes)
    name_scales: np.ndarray  # (classes,)
    class_offsets: np.ndarray  # Of the classes with images, from `centre`.
    has_images: np.ndarray
    training_accuracy: float
    mean_square_output: float  # Of the classifier, on the source.


def fit_source_model(evidence: Evidence, recipe: Recipe) -> SourceModel:
    labels, counts = evidence.source_labels, evidence.source_labels.sum(axis=0)
    has_images = counts > 0
    present_count = max(int(has_images.sum()), 1)
    class_weights = (labels / counts.clip(1)).T
    weights = class_weights.sum(axis=0) / present_count
    centre, cosine_centre = weights @ evidence.source, weights @ evidence.source_cosines
    vectors = normalise_parts(evidence.source - centre, evidence.columns)
    covariance = (vectors.T * weights) @ vectors
    regulariser = recipe.ridge_penalty * np.eye(len(covariance), dtype=np.float32)
    targets = (vectors.T * weights) @ (labels - has_images / np.float32(present_count))
    weight = np.linalg.solve(covariance + regulariser, targets)
    outputs = vectors @ weight
    scale = _fit_name_scale(evidence.source_cosines - cosine_centre, labels, weights)
    return SourceModel(
        centre=centre,
        cosine_centre=cosine_centre,
        class_means=class_weights @ vectors,
        covariance=covariance,
        weight=weight,
        # A class without images has no other evidence.
        name_scales=np.where(has_images, scale, MAX_NAME_SCALE).astype(np.float32),
        class_offsets=(class_weights @ evidence.source - centre)[has_images],
        has_images=has_images,
        training_accuracy=float(weights @ (outputs.argmax(axis=1) == labels.argmax(axis=1))),
        mean_square_output=float(weights @ np.square(outputs).sum(axis=1)),
    )


def _fit_name_scale(cosines: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """Return the scale that best explains the source's labels. It is near 0 for wrong names."""
    cosines, targets = cosines[:MAX_SAMPLE_SIZE], (labels * weights[:, None])[:MAX_SAMPLE_SIZE]

    def compute_loss(scale: float) -> float:
        return -float((targets * log_softmax(scale * cosines.astype(float), axis=1)).sum())

    return float(minimize_scalar(compute_loss, bounds=(0, MAX_NAME_SCALE), method="bounded").x)
