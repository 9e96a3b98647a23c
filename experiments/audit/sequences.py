"""Confidence sequences for a count in a finite population, sampled without replacement.

For a count K, the probability of the observations under a prior, divided by their probability
under K, is a non-negative supermartingale if K is true (Waudby-Smith and Ramdas, 2020). By Ville's
inequality it ever reaches 1 / alpha with probability at most alpha. So the bounds hold at all
sample sizes together, whatever decides when sampling stops.
"""

from bisect import bisect_left
from functools import lru_cache
from math import lgamma, log

import numpy as np

CACHE_SIZE = 2**18
# (weight, a, b) of each beta distribution. Any prior is valid. This one is tight at the low error
# rates that a certificate needs, and its second component covers all other rates.
PRIOR = ((0.8, 0.5, 80.0), (0.2, 0.5, 0.5))


def compute_upper_bound(is_event: np.ndarray, population: int, alpha: float) -> int:
    """Return a bound on the population's event count, which never rises as `is_event` grows."""
    # The bound falls between events, so its minimum is just before one, or at the end.
    sizes = [*np.flatnonzero(is_event).tolist(), len(is_event)]
    bound = min(_find_limit(k, size, population, alpha, True) for k, size in enumerate(sizes))
    return max(bound, len(sizes) - 1)


def compute_lower_bound(is_event: np.ndarray, population: int, alpha: float) -> int:
    """It fails on the same event as the upper bound, so the two share `alpha`."""
    indices = np.flatnonzero(is_event).tolist()
    limits = (_find_limit(k + 1, i + 1, population, alpha, False) for k, i in enumerate(indices))
    return min(max(limits, default=0), population - len(is_event) + len(indices))


def is_count_rejected(
    count: int, event_count: int, sample_size: int, population: int, alpha: float
) -> bool:
    """`count` is a hypothesis about the population."""
    other_count = sample_size - event_count
    if not event_count <= count <= population - other_count:
        return True
    log_likelihood = (
        _compute_log_permutations(count, event_count)
        + _compute_log_permutations(population - count, other_count)
        - _compute_log_permutations(population, sample_size)
    )
    return _compute_log_evidence(event_count, other_count) - log_likelihood >= -log(alpha)


@lru_cache(CACHE_SIZE)
def _find_limit(
    event_count: int, sample_size: int, population: int, alpha: float, is_upper: bool
) -> int:
    """The likelihood is unimodal in the count, so the counts that remain form an interval."""
    if not sample_size:
        return population if is_upper else 0
    mode = min(event_count * (population + 1) // sample_size, population)
    counts = range(mode, population + 1) if is_upper else range(mode, -1, -1)

    def is_rejected(count: int) -> bool:
        return is_count_rejected(count, event_count, sample_size, population, alpha)

    return counts[max(bisect_left(counts, True, key=is_rejected), 1) - 1]


@lru_cache(CACHE_SIZE)
def _compute_log_evidence(event_count: int, other_count: int) -> float:
    terms = [
        log(weight) + _compute_log_beta(a + event_count, b + other_count) - _compute_log_beta(a, b)
        for weight, a, b in PRIOR
    ]
    return float(np.logaddexp.reduce(terms))


def _compute_log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _compute_log_permutations(count: int, length: int) -> float:
    return lgamma(count + 1) - lgamma(count - length + 1)
