"""Certify the most confident labels from a sample that may stop, or go on, at any time."""

from math import ceil, floor
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betainc

from experiments.audit.sequences import compute_upper_bound, is_count_rejected

Status = Literal["running", "done", "hopeless"]

# The tested sets, as fractions of the population by falling confidence, and their fractions of
# alpha. Each gets a bound on its errors, and together these hold for every precision at once.
ALPHA_BY_FRACTION = {0.25: 0.1, 0.5: 0.1, 0.75: 0.1, 0.9: 0.5, 1.0: 0.2}
GOAL_FRACTION = 0.9
# These decide only when to advise stopping, which cannot affect the guarantee.
MIN_PASS_PROBABILITY = 0.05
PRIOR_ERROR_COUNT = 0.5
PRIOR_ALLOWED_ERROR_COUNT = 4  # A projection starts from an eighth of the allowed error rate.
PROJECTION_GROWTH = 1.05


class RankedSample(NamedTuple):
    """The arrays are in the order of sampling."""

    ranks: np.ndarray  # Each sampled image's position in the population, by falling confidence.
    is_error: np.ndarray  # True for a skipped image too.
    candidate_count: int  # The first ranks, which may be certified.
    population: int


class Certificate(NamedTuple):
    size: int  # The labels below this rank are certified.
    status: Status
    goal_size: int  # What the audit aims for: the largest set that can still pass.
    precision_bound: float  # The lower bound for that set.
    additional_count: int | None  # About how many more answers the goal needs.


class ConfidentSet(NamedTuple):
    size: int
    alpha: float
    is_error: np.ndarray  # Of its sampled images.
    max_error_count: int


def certify_labels(sample: RankedSample, min_precision: float, alpha: float) -> Certificate:
    sets = bound_confident_sets(sample, alpha)
    size = max((_extend_set(subset, sample, min_precision) for subset in sets), default=0)
    goal_limit = ceil(GOAL_FRACTION * sample.population)
    open_sets = [s for s in sets if s.size <= goal_limit and _can_pass(s, min_precision)]
    if not open_sets:
        goal = sets[0] if sets else ConfidentSet(1, alpha, sample.is_error, 1)
        return Certificate(size, "done" if size else "hopeless", 0, _get_precision(goal), None)
    goal = open_sets[-1]
    if size >= goal.size:
        bound = max(_get_precision(goal), min_precision)
        return Certificate(size, "done", goal.size, bound, None)
    set_count = _project_sample_size(goal, min_precision) - len(goal.is_error)
    remaining_count = sample.population - len(sample.ranks)
    count = min(ceil(set_count * sample.population / goal.size), remaining_count)
    return Certificate(size, "running", goal.size, _get_precision(goal), count)


def bound_confident_sets(sample: RankedSample, alpha: float) -> list[ConfidentSet]:
    alphas: dict[int, float] = {}
    for fraction, weight in ALPHA_BY_FRACTION.items():
        if size := min(ceil(fraction * sample.population), sample.candidate_count):
            alphas[size] = alphas.get(size, 0) + weight * alpha
    sets = []
    for size, set_alpha in alphas.items():
        is_error = sample.is_error[sample.ranks < size]
        bound = compute_upper_bound(is_error, size, set_alpha)
        sets.append(ConfidentSet(size, set_alpha, is_error, bound))
    return sets


def _get_precision(subset: ConfidentSet) -> float:
    return 1 - subset.max_error_count / subset.size


def _count_allowed_errors(size: int, min_precision: float) -> int:
    return floor((1 - min_precision) * size + 1e-9)


def _extend_set(subset: ConfidentSet, sample: RankedSample, min_precision: float) -> int:
    """Return the certified size. Further labels join while they could all be wrong."""
    spare_count = (1 - min_precision) * subset.size - subset.max_error_count + 1e-9
    if spare_count < 0:
        return 0
    return min(subset.size + floor(spare_count / min_precision), sample.candidate_count)


def _can_pass(subset: ConfidentSet, min_precision: float) -> bool:
    allowed_count = _count_allowed_errors(subset.size, min_precision)
    error_count, sample_size = int(subset.is_error.sum()), len(subset.is_error)
    if subset.max_error_count <= allowed_count or error_count > allowed_count:
        return subset.max_error_count <= allowed_count
    # The posterior of the error rate, under Jeffreys' prior.
    probability = betainc(error_count + 0.5, sample_size - error_count + 0.5, 1 - min_precision)
    return bool(probability >= MIN_PASS_PROBABILITY)


def _project_sample_size(subset: ConfidentSet, min_precision: float) -> int:
    """Return the size at which the set would pass, if errors continue at their estimated rate."""
    error_count, first_size = int(subset.is_error.sum()), len(subset.is_error)
    prior_size = PRIOR_ALLOWED_ERROR_COUNT / (1 - min_precision)
    error_rate = (error_count + PRIOR_ERROR_COUNT) / (first_size + prior_size)
    failing_count, size = _count_allowed_errors(subset.size, min_precision) + 1, first_size
    while size < subset.size:
        size = min(floor(PROJECTION_GROWTH * size) + 1, subset.size)
        expected = error_count + round(error_rate * (size - first_size))
        if expected * subset.size < failing_count * size and is_count_rejected(
            failing_count, expected, size, subset.size, subset.alpha
        ):
            break
    return size
