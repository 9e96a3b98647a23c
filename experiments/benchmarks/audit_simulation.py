"""Simulate audits of runs whose target has a directory for each true class: python -m ... RUN..."""

import sys
from pathlib import Path

import numpy as np

from experiments.artifacts.labels import read_labels
from experiments.artifacts.run_directory import RunDirectory
from experiments.audit.certification import bound_confident_sets
from experiments.audit.evaluation import AuditedLabels

LEVEL = 0.95  # Of both precision and confidence.
TRIAL_COUNT = 1000
BUDGET = 100
MAX_ANSWER_COUNT = 500


def simulate_audits(labels: AuditedLabels, true_labels: np.ndarray) -> dict[str, float]:
    """The worst user stops at the first false certificate, and may choose any precision.

    A set's bound is its minimum over all earlier sample sizes. So a certificate that was false at
    any time leaves a bound that is violated at the end, and the check needs only the last state.
    """
    rng, answers = np.random.default_rng(0), dict(enumerate(true_labels.tolist()))
    is_correct, population = labels.predicted == true_labels, len(true_labels)
    trials = []
    for _ in range(TRIAL_COUNT):
        sample = labels.create_sample(rng.permutation(population)[:MAX_ANSWER_COUNT], answers)
        order, ranked = labels.rank_sample(sample, None)
        is_false = any(
            subset.max_error_count < (~is_correct[order[: subset.size]]).sum()
            for subset in bound_confident_sets(ranked, 1 - LEVEL)
        )
        low, high = labels.bound_accuracy(sample, 1 - LEVEL)
        early = sample.select(np.arange(len(sample.indices)) < BUDGET)
        certified = labels.certify(early, None, LEVEL, 1 - LEVEL)[1]
        trials.append((is_false, low <= is_correct.mean() <= high, len(certified) / population))
    false_flags, coverage_flags, certified_fractions = np.array(trials).T
    return {
        "accuracy": is_correct.mean(),
        "false_certificates": false_flags.mean(),
        "accuracy_coverage": coverage_flags.mean(),
        "median_certified": np.median(certified_fractions),
    }


if __name__ == "__main__":
    for run in (RunDirectory(Path(argument)) for argument in sys.argv[1:]):
        audited = AuditedLabels(read_labels(run.labels_file), run.read_result().classes)
        directories = np.array([image.path.split("/")[0] for image in audited.images])
        scores = simulate_audits(audited, directories)
        print(run.path, *(f"{key} {100 * value:.1f}" for key, value in scores.items()))
