"""Two-sample tests between a batch and the pool, in memory that does not grow with the batch."""

from collections.abc import Sequence
from math import erfc, log, sqrt
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from experiments.drift.quality import QUALITY_NAMES, measure_quality
from experiments.drift.reference import MIN_CLASS_SIZE, SCORE_NAMES, DriftReference

IMAGE_QUALITY = "image_quality"
UNKNOWN_OBJECTS = "unknown_objects"
CLASS_MIX = "class_mix"
ALPHA_BY_CAUSE = {IMAGE_QUALITY: 0.002, UNKNOWN_OBJECTS: 0.006, CLASS_MIX: 0.002}
FALSE_ALARM_RATE = round(sum(ALPHA_BY_CAUSE.values()), 6)
# A larger batch is tested as one of this size. Otherwise any rounding difference would be drift.
MAX_EFFECTIVE_SIZE = 200
SIMULATION_COUNT = 4000
MAX_LISTED_COUNT = 3
# A mean rank this far from a half needs a change in most images, which new objects rarely make.
GLOBAL_RANK_SHIFT = 0.25
# Another precision shifts all features alike. For int8, that is up to this fraction of their norm.
PRECISION_SHIFT = 0.04
QUALITY_CHANGES = {
    "brightness": ("darker", "brighter"),
    "contrast": ("lower in contrast", "higher in contrast"),
    "sharpness": ("less sharp", "sharper or grainier"),
    "noise": ("smoother", "noisier"),
}


class DriftCause(BaseModel):
    code: str
    message: str


class DriftReport(BaseModel):
    detected: bool = False
    causes: list[DriftCause] = []
    checked: bool = True  # False for a model that has no reference.
    false_alarm_rate: float = FALSE_ALARM_RATE
    p_values: dict[str, float] = {}  # By the code of each possible cause.


class BatchSums(NamedTuple):
    """A rank is the fraction of the pool with a lower score."""

    class_counts: np.ndarray
    ranks: np.ndarray  # By score.
    surprisals: np.ndarray  # -log(1 - rank), by score.
    direction: np.ndarray

    def merge(self, other: "BatchSums") -> "BatchSums":
        return BatchSums(*map(np.add, self, other))


def measure_batch(
    reference: DriftReference, images: np.ndarray, features: np.ndarray, labels: np.ndarray
) -> BatchSums:
    """Scores are relative to the predicted class's, so that another class mix leaves them alone."""
    feature_scores, directions = reference.model.compute_scores(features, labels)
    scores = np.column_stack([measure_quality(images), feature_scores])
    scores -= reference.class_scores[labels]
    ranks = np.empty(scores.shape)
    for index, column in enumerate(reference.sorted_scores.T):
        low = np.searchsorted(column, scores[:, index], side="left")
        high = np.searchsorted(column, scores[:, index], side="right")
        ranks[:, index] = (low + high + 1) / 2 / (len(column) + 1)
    return BatchSums(
        class_counts=np.bincount(labels, minlength=len(reference.class_counts)),
        ranks=ranks.sum(axis=0),
        surprisals=-np.log1p(-ranks).sum(axis=0),
        direction=directions.sum(axis=0, dtype=float),
    )


def detect_drift(
    reference: DriftReference,
    sums: BatchSums,
    classes: Sequence[str],
    has_run_precision: bool = True,
) -> DriftReport:
    count = int(sums.class_counts.sum())
    size = min(count, MAX_EFFECTIVE_SIZE)
    variance_factor = 1 / size + 1 / len(reference.sorted_scores)
    # Mann-Whitney tests, with Bonferroni's correction.
    rank_shifts = sums.ranks[: len(QUALITY_NAMES)] / count - 0.5
    z_scores = np.abs(rank_shifts) / sqrt(variance_factor / 12)
    quality_p_values = np.array([len(z_scores) * erfc(z / sqrt(2)) for z in z_scores])
    p_values = {
        IMAGE_QUALITY: min(float(quality_p_values.min()), 1),
        UNKNOWN_OBJECTS: _test_novelty(reference, sums, variance_factor, has_run_precision),
        CLASS_MIX: _test_class_mix(reference.class_counts, sums.class_counts / count, size),
    }
    codes = [code for code, p_value in p_values.items() if p_value < ALPHA_BY_CAUSE[code]]
    if IMAGE_QUALITY in codes and np.abs(rank_shifts).max() > GLOBAL_RANK_SHIFT:
        codes = [IMAGE_QUALITY]  # It also changes the features and the labels.
    changes = [
        QUALITY_CHANGES[name][int(shift > 0)]
        for name, shift, p_value in zip(QUALITY_NAMES, rank_shifts, quality_p_values, strict=True)
        if p_value < ALPHA_BY_CAUSE[IMAGE_QUALITY]
    ]
    messages = {
        IMAGE_QUALITY: f"The images are {', '.join(changes)}, compared with the pool's. Check "
        "the lighting, the focus and the camera's settings.",
        UNKNOWN_OBJECTS: "The batch has images unlike the pool's images of any class, such as "
        "new objects or a new background. Look at those with the lowest confidence.",
        CLASS_MIX: _describe_class_mix(reference.class_counts, sums.class_counts, classes),
    }
    causes = [DriftCause(code=code, message=messages[code]) for code in codes]
    return DriftReport(detected=bool(causes), causes=causes, p_values=p_values)


def _test_novelty(
    reference: DriftReference, sums: BatchSums, variance_factor: float, has_run_precision: bool
) -> float:
    """New objects are far from their class, fit no class, or deviate in a common direction."""
    count = int(sums.class_counts.sum())
    surprisals = sums.surprisals[[SCORE_NAMES.index("distance"), SCORE_NAMES.index("ambiguity")]]
    # Without drift each surprisal is exponential, so their mean has a gamma distribution.
    score_p_value = 2 * _compute_gamma_tail(surprisals.max() / count, 1 / variance_factor)
    # Rayleigh's test. Images of one class also share the error in that class's mean.
    is_small = reference.sample_counts < MIN_CLASS_SIZE
    mean_errors = 1 / np.where(is_small, 1, reference.sample_counts)
    expected = 1 / min(count, MAX_EFFECTIVE_SIZE) + (sums.class_counts / count) ** 2 @ mean_errors
    if not has_run_precision:
        norms = np.linalg.norm(reference.model.class_means, axis=1)
        distances = np.exp(reference.class_scores[:, SCORE_NAMES.index("distance")])
        expected += (sums.class_counts / count @ (PRECISION_SHIFT * norms / distances)) ** 2
    ratio = np.square(sums.direction / count).sum() / expected
    direction_p_value = _compute_gamma_tail(ratio, float(reference.direction_dim) / 2)
    product = max(min(score_p_value, 1) * direction_p_value, 1e-300)
    return product * (1 - log(product))  # Fisher's method.


def _compute_gamma_tail(ratio: float, shape: float) -> float:
    """Return P(X > ratio * E[X]), by the approximation of Wilson and Hilferty."""
    variance = 1 / (9 * shape)
    return erfc((ratio ** (1 / 3) - 1 + variance) / sqrt(2 * variance)) / 2


def _test_class_mix(pool_counts: np.ndarray, fractions: np.ndarray, size: int) -> float:
    """A G-test whose null distribution is simulated, since most classes may have few images."""
    prior = pool_counts + 0.5
    expected = prior / prior.sum()

    def compute_divergence(observed: np.ndarray) -> np.ndarray:
        return (observed * np.log(observed.clip(1e-12) / expected)).sum(axis=-1)

    rng = np.random.default_rng(0)
    simulated = rng.multinomial(size, rng.dirichlet(prior, SIMULATION_COUNT)) / size
    is_extreme = compute_divergence(simulated) >= compute_divergence(fractions) - 1e-9
    return (int(is_extreme.sum()) + 1) / (SIMULATION_COUNT + 1)


def _describe_class_mix(pool_counts: np.ndarray, counts: np.ndarray, classes: Sequence[str]) -> str:
    before, after = pool_counts / pool_counts.sum(), counts / counts.sum()
    indices = np.argsort(-np.abs(after - before), kind="stable")[:MAX_LISTED_COUNT]
    changes = (f"'{classes[i]}' from {before[i]:.0%} to {after[i]:.0%}" for i in indices)
    return f"The mix of predicted classes has changed: {', '.join(changes)}."
