"""The default method as a review policy, whose pseudo-labels are valid for one round."""

from typing import NamedTuple

import numpy as np

from peerreview.config import UNLABELLED
from peerreview.recipe import Recipe
from peerreview.review import ReviewDecision, ReviewResult
from peerreview.transduction.pipeline import Adaptation, Assessment, infer_partially


class TransductivePolicy(NamedTuple):
    """Each review advances the inference, and the last adds the target labels. It has no state.

    The classifier's own probabilities are not read: it would confirm its errors.
    """

    adaptation: Adaptation
    assessment: Assessment
    recipe: Recipe
    round_count: int
    first_fraction: float

    def __call__(
        self, labels: np.ndarray, indices: np.ndarray, _: np.ndarray, round_index: int
    ) -> ReviewResult:
        progress = round_index / (self.round_count - 1) if self.round_count > 1 else 1.0
        scores, is_unknown = self.assessment.scores, self.assessment.is_unknown
        if progress < 1:
            scores = infer_partially(self.adaptation, progress, self.recipe).probabilities
            is_unknown = self.adaptation.unknown > 0.5
        fraction = self.first_fraction + (1 - self.first_fraction) * progress
        is_selected = select_top_fraction_per_class(scores, fraction) & ~is_unknown
        evidence = self.adaptation.evidence
        is_accepted = np.zeros(len(evidence.rows), dtype=bool)
        is_accepted[evidence.distinct_indices] = is_selected  # A copy trains nothing.
        unlabelled = slice(len(evidence.rows) - len(indices), None)
        proposed, accepted = np.full(len(labels), UNLABELLED), np.zeros(len(labels), dtype=bool)
        proposed[indices] = scores.argmax(axis=1)[evidence.rows[unlabelled]]
        accepted[indices] = is_accepted[unlabelled]
        if not accepted.any():  # Every unlabelled image is a copy of a labelled one.
            accepted[indices[0]] = True
        return ReviewResult(labels, proposed, ReviewDecision(accepted), attempt_count=1)


def select_top_fraction_per_class(probabilities: np.ndarray, fraction: float) -> np.ndarray:
    """Return a mask of the most confident `fraction` of each predicted class."""
    labels, mask = probabilities.argmax(axis=1), np.zeros(len(probabilities), dtype=bool)
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    for label in np.unique(labels):
        indices = order[labels[order] == label]
        mask[indices[: int(np.ceil(fraction * len(indices)))]] = True
    return mask
