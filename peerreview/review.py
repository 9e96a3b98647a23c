"""The interface between the self-training loop and a review policy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from peerreview.semicircles.geometry import Semicircles


class ReviewDecision(NamedTuple):
    accepted: np.ndarray  # One flag per image.
    points: np.ndarray | None = None
    semicircles: Semicircles | None = None


class ReviewResult(NamedTuple):
    labels: np.ndarray  # The training labels before the review: one per image, or UNLABELLED.
    proposed: np.ndarray  # The proposed pseudo-labels, in the same form.
    decision: ReviewDecision  # Of the last attempt. It accepts nothing if every attempt failed.
    attempt_count: int


# Arguments: all labels, the unlabelled indices, their class probabilities, and the round index.
ReviewPolicy = Callable[[np.ndarray, np.ndarray, np.ndarray, int], ReviewResult]
