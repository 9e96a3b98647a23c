import numpy as np
import pytest

from peerreview.config import ReviewConfig
from peerreview.review import ReviewDecision
from peerreview.semicircles.policy import RetryPolicy, accept_all

LABELS = np.array([0, 1] + [-1] * 300)
INDICES = np.arange(2, 302)
CONFIDENT = np.tile([0.9, 0.1], (300, 1))


class ScriptedReviewer:
    def __init__(self, *counts):
        self.counts, self.seeds, self.scales = list(counts), [], []

    def __call__(self, training_labels, proposed, seed, scale):
        self.seeds.append(seed)
        self.scales.append(scale)
        return ReviewDecision(
            np.isin(np.arange(len(training_labels)), INDICES[: self.counts.pop(0)])
        )


def run_review(reviewer, probabilities=CONFIDENT, seed=(0, 0)):
    return RetryPolicy(reviewer, ReviewConfig(), seed[0])(LABELS, INDICES, probabilities, seed[1])


def test_only_confident_rows_are_proposed():
    probabilities = np.array([[0.8, 0.2], [0.21, 0.79], [0.05, 0.95]])
    policy = RetryPolicy(accept_all, ReviewConfig(), 0)
    assert policy(np.full(5, -1), np.array([1, 2, 4]), probabilities, 0).proposed.tolist() == [
        -1,
        0,
        -1,
        -1,
        1,
    ]


def test_one_percent_fails_and_retries_use_new_seeds_and_larger_radii():
    reviewer = ScriptedReviewer(0, 3, 4)
    result = run_review(reviewer)
    assert (result.attempt_count, result.decision.accepted.sum()) == (3, 4)
    assert reviewer.scales == pytest.approx([1, 1.2, 1.44])
    assert len(set(reviewer.seeds)) == 3


def test_five_failures_accept_nothing():
    result = run_review(ScriptedReviewer(3, 3, 3, 3, 3, 300))
    assert (result.attempt_count, result.decision.accepted.sum()) == (5, 0)


def test_embedding_seeds_depend_on_the_seed_and_round():
    reviewers = [ScriptedReviewer(9) for _ in range(3)]
    for reviewer, seed in zip(reviewers, [(0, 1), (0, 1), (0, 2)], strict=True):
        run_review(reviewer, seed=seed)
    assert reviewers[0].seeds == reviewers[1].seeds != reviewers[2].seeds


def test_confidence_only_accepts_what_passes_the_filter():
    probabilities = np.concatenate([CONFIDENT[:100], np.full((200, 2), 0.5)])
    assert np.flatnonzero(run_review(accept_all, probabilities).decision.accepted).tolist() == [
        *INDICES[:100]
    ]


def test_no_attempt_is_made_when_too_few_are_confident():
    assert run_review(ScriptedReviewer(), np.full((300, 2), 0.5)).attempt_count == 0
