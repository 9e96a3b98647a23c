"""Detect images of no source class, from how well any class name describes them.

A source image's best score among the other classes is what it would get if its own class were
missing. So the source shows how unknown images score, without having any.
"""

import numpy as np
from scipy.special import expit, logit

from peerreview.neighbours import find_nearest_neighbours
from peerreview.recipe import Recipe
from peerreview.transduction.evidence import Evidence

EM_STEP_COUNT = 100
MIN_POOL_SIZE = 30
KNOWN_SCORE_TOLERANCE = 0.3  # The source's own classes score 1, and the pool's must be this near.


def detect_unknown_images(evidence: Evidence, vectors: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Return each target row's probability of being unknown. `vectors` give its neighbours."""
    source, target = evidence.source_cosines, evidence.target_cosines
    is_own, none_unknown = evidence.source_labels > 0, np.zeros(len(target), np.float32)
    has_images = is_own.any(axis=0)
    if has_images.sum() < 2 or len(target) < MIN_POOL_SIZE:
        return none_unknown
    base = source.mean(axis=0, where=~is_own)
    spans = (source * is_own).sum(axis=0) / is_own.sum(axis=0).clip(1) - base
    spans = np.where(has_images, spans, spans[has_images].mean()).clip(0.005)
    source, target = (source - base) / spans, (target - base) / spans
    own_scores, missing_scores = source[is_own], source.max(axis=1, where=~is_own, initial=-np.inf)
    deviation = np.sqrt((own_scores.var() + missing_scores.var()) / 2) + 1e-9
    if (own_scores.mean() - missing_scores.mean()) / deviation < recipe.min_name_separation:
        return none_unknown
    scores = target.max(axis=1).clip(None, 1 + KNOWN_SCORE_TOLERANCE)
    neighbours = find_nearest_neighbours(vectors, recipe.neighbour_count)[1]
    smoothed = np.column_stack([scores, scores[neighbours]]).mean(axis=1)
    max_unknown_mean = missing_scores.mean() + recipe.unknown_mean_margin * missing_scores.std()
    unknown, known_mean, separation = _fit_mixture(smoothed, max_unknown_mean)
    if known_mean < 1 - KNOWN_SCORE_TOLERANCE or separation < recipe.min_mode_separation:
        return none_unknown  # A tail of hard images is no second mode.
    return unknown if 0 < (unknown > 0.5).mean() < 1 else none_unknown


def _fit_mixture(scores: np.ndarray, max_unknown_mean: float) -> tuple[np.ndarray, float, float]:
    """EM for two Gaussians of equal variance.

    Return the lower one's responsibilities, the higher mean, and their distance in deviations.
    """
    unknown = (scores < (1 + max_unknown_mean) / 2).astype(float)
    for _ in range(EM_STEP_COUNT):
        high = np.average(scores, weights=1 - unknown + 1e-9)
        low = min(np.average(scores, weights=unknown + 1e-9), max_unknown_mean)
        squares = (1 - unknown) * (scores - high) ** 2 + unknown * (scores - low) ** 2
        variance = squares.mean() + 1e-9
        prior = logit(np.clip(unknown.mean(), 0.001, 0.99))
        unknown = expit(prior + (high - low) * ((high + low) / 2 - scores) / variance)
    return unknown.astype(np.float32), high, (high - low) / np.sqrt(variance)
