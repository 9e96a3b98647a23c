"""Correct label-free probabilities with target labels, and choose which images to label."""

import numpy as np
from scipy import sparse
from scipy.special import expit
from scipy.stats import betabinom, entropy

from peerreview.recipe import Recipe
from peerreview.transduction.evidence import normalise_rows

MAX_CANDIDATE_COUNT = 3000
SUSPECT_MARGIN = 0.5
# Beta distributions of the model's accuracy on labelled images: a wide one around the estimate
# for a representative sample, and one near 0 for a user who labels only the model's errors.
SAMPLE_CONCENTRATION = 4
CORRECTIONS_PRIOR = (1, 49)


def measure_representativeness(
    labels: np.ndarray, probabilities: np.ndarray, accuracy: float
) -> float:
    """Return, from 0 to 1, how well `labels` pass for a random sample. They are the first rows'.

    People also label a single class, or only the errors. Such labels say nothing about the class
    frequencies or the accuracy.
    """
    count, correct_count = len(labels), (probabilities[: len(labels)].argmax(1) == labels).sum()
    mean = np.clip(accuracy, 0.05, 0.8)
    sample_prior = SAMPLE_CONCENTRATION * mean, SAMPLE_CONCENTRATION * (1 - mean)
    log_odds = betabinom.logpmf(correct_count, count, *sample_prior)
    log_odds -= betabinom.logpmf(correct_count, count, *CORRECTIONS_PRIOR)
    labelled_class_count = np.exp(entropy(np.bincount(labels)))
    expected_class_count = min(np.exp(entropy(probabilities.mean(axis=0))), count)
    diversity = (labelled_class_count - 1) / max(expected_class_count - 1, 1e-3)
    return float(expit(log_odds) * min(diversity, 1))


def compute_regression_features(
    vectors: np.ndarray, graph: sparse.csr_array, recipe: Recipe
) -> np.ndarray:
    """Append each unit vector's average over its region, so that a label reaches its cluster."""
    graph, diffused = graph[:, graph.shape[1] - len(vectors) :], vectors
    for _ in range(recipe.diffusion_steps):
        diffused = graph @ diffused + vectors / np.float32(recipe.diffusion_steps)
    features = np.concatenate([vectors, normalise_rows(diffused)], axis=1) / np.float32(2**0.5)
    return features - features.mean(axis=0)


def regress_residuals(
    features: np.ndarray,
    prior: np.ndarray,
    labels: np.ndarray,
    representativeness: float,
    recipe: Recipe,
) -> np.ndarray:
    """Ridge regression from `features` to the residuals of `prior` on the first rows' `labels`.

    The features have zero mean over the pool, so only the intercept can change the class
    frequencies, and only a representative sample has one. Labelled rows of the result are
    leave-one-out predictions.
    """
    count, variance = len(labels), recipe.label_noise_variance
    intercept = np.full((len(features), 1), (variance * representativeness) ** 0.5, np.float32)
    features = np.concatenate([features, intercept], axis=1)
    variance /= recipe.min_label_weight + (1 - recipe.min_label_weight) * representativeness
    targets = np.eye(prior.shape[1], dtype=np.float32)[labels]
    basis, singular_values, directions = np.linalg.svd(features[:count], full_matrices=False)
    gains = singular_values / (singular_values**2 + np.float32(variance))
    coefficients = directions.T @ (gains[:, None] * (basis.T @ (targets - prior[:count])))
    scores = prior + features @ coefficients
    leverages = np.square(basis) @ (gains * singular_values)
    scores[:count] = targets - (targets - scores[:count]) / (1 - leverages[:, None])
    return scores


def find_suspect_labels(scores: np.ndarray, prior: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the labelled rows that the other labels and the label-free model both contradict."""
    rows = np.arange(len(labels))
    margins = np.minimum(*(p[rows].max(axis=1) - p[rows, labels] for p in (scores, prior)))
    suspects = np.flatnonzero(margins > SUSPECT_MARGIN)
    return suspects[np.argsort(-margins[suspects], kind="stable")]


def select_annotation_candidates(
    vectors: np.ndarray, labelled_count: int, count: int
) -> np.ndarray:
    """Greedy facility location: each row best covers the images that no earlier one covers.

    The first `labelled_count` rows are labelled, and the rest are in random order.
    """
    pool = vectors[labelled_count:][:MAX_CANDIDATE_COUNT]
    coverage = (vectors[:labelled_count] @ pool.T).max(axis=0, initial=0)
    similarities, selected = pool @ pool.T, list[int]()
    gains = (similarities - coverage).clip(0).sum(axis=1)
    for _ in range(min(count, len(pool))):
        gains[selected] = -np.inf
        selected.append(index := int(gains.argmax()))
        changed = np.flatnonzero(similarities[index] > coverage)
        increase = similarities[index, changed] - coverage[changed]
        gains -= (similarities[:, changed] - coverage[changed]).clip(0, increase).sum(axis=1)
        coverage[changed] += increase
    return labelled_count + np.array(selected, dtype=int)
