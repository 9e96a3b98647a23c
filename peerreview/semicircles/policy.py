"""One round's review: a confidence filter, then attempts until one accepts enough labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from peerreview.config import UNLABELLED, RadiusRule, ReviewConfig
from peerreview.review import ReviewDecision, ReviewResult
from peerreview.semicircles.geometry import compute_acceptance_mask, fit_semicircles

# One attempt. Arguments: training labels, proposed labels, seed, and a factor on the radii.
Reviewer = Callable[[np.ndarray, np.ndarray, int, float], ReviewDecision]


def accept_all(labels: np.ndarray, proposed: np.ndarray, seed: int, scale: float) -> ReviewDecision:
    return ReviewDecision(proposed != UNLABELLED)


@dataclass(frozen=True)
class SemicircleReviewer:
    compute_embedding: Callable[[int], np.ndarray]
    radius_rule: RadiusRule

    def __call__(
        self, labels: np.ndarray, proposed: np.ndarray, seed: int, scale: float
    ) -> ReviewDecision:
        points = self.compute_embedding(seed)
        regions = fit_semicircles(points, labels, proposed, self.radius_rule, scale)
        return ReviewDecision(compute_acceptance_mask(points, proposed, regions), points, regions)


@dataclass(frozen=True)
class RetryPolicy:
    reviewer: Reviewer
    config: ReviewConfig
    seed: int

    def __call__(
        self, labels: np.ndarray, indices: np.ndarray, probabilities: np.ndarray, round_index: int
    ) -> ReviewResult:
        config, proposed = self.config, np.full(len(labels), UNLABELLED)
        is_confident = probabilities.max(axis=1) >= config.confidence
        proposed[indices[is_confident]] = probabilities[is_confident].argmax(axis=1)
        min_count, empty_mask = config.least_share * len(indices), np.zeros(len(labels), dtype=bool)
        if is_confident.sum() <= min_count:  # No attempt could succeed.
            return ReviewResult(labels, proposed, ReviewDecision(empty_mask), attempt_count=0)
        for attempt in range(config.tries):
            state = np.random.SeedSequence([self.seed, round_index, attempt]).generate_state(1)
            scale = (1 + config.relaxation) ** attempt
            decision = self.reviewer(labels, proposed, int(state[0] >> 1), scale)
            if decision.accepted.sum() > min_count:
                return ReviewResult(labels, proposed, decision, attempt + 1)
        return ReviewResult(labels, proposed, decision._replace(accepted=empty_mask), config.tries)
