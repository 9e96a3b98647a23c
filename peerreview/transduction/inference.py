"""Mean-field inference in one conditional random field over the target's labels.

    log q_ic = source_ic + names_ic + network_ic + prototypes_ic(q) + graph_ic(q) + constant

No target label enters it, so that target labels can validate it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from peerreview.recipe import Recipe
from peerreview.transduction.evidence import Evidence, normalise_parts, normalise_rows
from peerreview.transduction.source_model import SourceModel


class Posterior(NamedTuple):
    """Each has shape (distinct target images, classes)."""

    logits: np.ndarray
    initial_logits: np.ndarray  # The terms that do not depend on other target images' labels.

    @property
    def probabilities(self) -> np.ndarray:
        return softmax(self.logits, axis=1)

    @property
    def labels(self) -> np.ndarray:
        return self.logits.argmax(axis=1)


def centre_target(evidence: Evidence, model: SourceModel, shift_fraction: float) -> np.ndarray:
    """Return unit vectors, without `shift_fraction` of the offset between the domains' means."""
    offsets = evidence.target - model.centre
    return normalise_parts(offsets - shift_fraction * offsets.mean(axis=0), evidence.columns)


def infer_posterior(
    evidence: Evidence,
    model: SourceModel,
    shift_fraction: float,
    recipe: Recipe,
    network_logits: np.ndarray | None = None,
    network_weight: float = 0.0,
) -> Posterior:
    vectors = centre_target(evidence, model, shift_fraction)
    cosines = evidence.target_cosines - model.cosine_centre
    name_logits = model.name_scales * (cosines - shift_fraction * cosines.mean(axis=0))
    source_logits = recipe.source_weight * (vectors @ model.weight)
    initial_logits = source_logits + recipe.name_weight * name_logits
    if network_logits is not None:
        fraction = min(network_weight, recipe.max_network_fraction)
        initial_logits = (1 - fraction) * initial_logits + fraction * network_logits

    covariance = (model.covariance + vectors.T @ vectors / len(vectors)) / 2
    regulariser = recipe.ridge_penalty * np.eye(len(covariance), dtype=np.float32)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance + regulariser))
    points = normalise_rows(vectors @ whitening)
    prior_sums = recipe.prototype_prior_count * normalise_rows(model.class_means @ whitening)

    logits = initial_logits
    for _ in range(recipe.iteration_count):
        probabilities = softmax(logits, axis=1)
        similarities = compute_prototype_similarities(points, probabilities, prior_sums)
        votes = evidence.graph @ np.concatenate([evidence.source_labels, probabilities])
        logits = (
            initial_logits + recipe.prototype_weight * similarities + recipe.graph_weight * votes
        )
    return Posterior(logits, initial_logits)


def compute_prototype_similarities(
    points: np.ndarray, probabilities: np.ndarray, prior_sums: np.ndarray
) -> np.ndarray:
    """Return each unit vector's cosine to each class's mean, computed without that vector."""
    sums = probabilities.T @ points + prior_sums
    products = points @ sums.T
    squared_norms = np.square(sums).sum(axis=1) - probabilities * (2 * products - probabilities)
    return (products - probabilities) / np.sqrt(squared_norms.clip(1e-3))
