"""Class counts in a finite pool, from a uniform sample of fixed size drawn without replacement.

`alpha` is the probability that a statement is false.
"""

from bisect import bisect_left
from functools import lru_cache
from math import ceil, floor, hypot
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

CACHE_SIZE = 2**14


class ClassCount(NamedTuple):
    estimate: float
    interval: tuple[int, int]


@lru_cache(CACHE_SIZE)
def bound_count(
    observed: int, sample_size: int, population: int, alpha: float, is_mid_p: bool
) -> int:
    """Return the one-sided upper limit on the successes in the population."""

    def is_rejected(count: int) -> bool:
        tails = hypergeom.cdf([observed - is_mid_p, observed], population, count, sample_size)
        return tails.mean() <= alpha

    counts = range(observed, population - (sample_size - observed) + 1)
    return (
        counts[max(bisect_left(counts, True, key=is_rejected), 1) - 1]
        if sample_size
        else population
    )


def compute_interval(
    certain: int,
    possible: int,
    sample_size: int,
    population: int,
    alpha: float,
    is_mid_p: bool = False,
) -> tuple[int, int]:
    """Exact unless `is_mid_p`. Skipped rows make `possible` successes exceed `certain` ones."""
    failures = bound_count(sample_size - certain, sample_size, population, alpha / 2, is_mid_p)
    return population - failures, bound_count(
        possible, sample_size, population, alpha / 2, is_mid_p
    )


def estimate_class_count(
    is_predicted: np.ndarray,
    sample: np.ndarray,
    is_certain: np.ndarray,
    is_possible: np.ndarray,
    alpha: float,
) -> ClassCount:
    """Prediction-powered: the predicted count, corrected by the errors in the sample.

    Images with and without the prediction are two independent strata. Their mid-p limits are
    combined in quadrature, since a normal approximation fails for a class with few errors.
    """
    centres, margins, is_sampled = np.zeros(2), [], is_predicted[sample]
    for stratum in (True, False):
        population, mask = int((is_predicted == stratum).sum()), is_sampled == stratum
        observed, size = (
            (int(is_certain[mask].sum()), int(is_possible[mask].sum())),
            int(mask.sum()),
        )
        points = population * (np.divide(observed, size) if size else np.full(2, stratum))
        margins.append(abs(points - compute_interval(*observed, size, population, alpha, True)))
        centres += points
    below, above = map(hypot, *margins)
    low, high = (
        max(ceil(centres[0] - below - 1e-6), 0),
        min(floor(centres[1] + above + 1e-6), len(is_predicted)),
    )
    is_answered = is_certain == is_possible
    correction = (is_certain.astype(float) - is_sampled)[is_answered].sum() / max(
        is_answered.sum(), 1
    )
    return ClassCount(
        float(np.clip(is_predicted.sum() + len(is_predicted) * correction, low, high)), (low, high)
    )
