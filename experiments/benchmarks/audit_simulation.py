"""Simulate audits of a run whose target has a directory for each true class: python -m ... RUN"""

import sys
from pathlib import Path

import numpy as np

from datamodules.io.listing import UNKNOWN
from experiments.artifacts.labels import read_labels
from experiments.artifacts.run_directory import RunDirectory
from experiments.audit import statistics
from experiments.audit.evaluation import evaluate_sample
from experiments.audit.procedure import DEFAULT_SIZE

LEVEL = 0.95  # Of both precision and confidence.


def simulate_audits(run: RunDirectory, trial_count: int = 1000) -> dict[str, float]:
    images = [image for image in read_labels(run.labels_file) if not image.is_given]
    truth, rng = np.array([image.path.split("/")[0] for image in images]), np.random.default_rng(0)
    counts = {name: int((truth == name).sum()) for name in sorted({*truth.tolist(), UNKNOWN})}
    accuracy, size = (
        float(np.mean(truth == [i.answer for i in images])),
        min(DEFAULT_SIZE, len(images)),
    )
    trials, covered, alpha = [], [], statistics.spend_alpha(LEVEL, 0)
    for _ in range(trial_count):
        sample = rng.choice(len(images), size, replace=False)
        answers = dict(zip(sample.tolist(), truth[sample].tolist(), strict=True))
        result, certified = evaluate_sample(images, list(counts), answers, LEVEL, LEVEL, 0)
        correct_count = sum(row.path.split("/")[0] == row.label for row in certified)
        intervals = {name: result.class_counts[name].interval for name in counts}
        covered.append([low <= counts[name] <= high for name, (low, high) in intervals.items()])
        observed = [int((truth[sample] == name).sum()) for name in counts if name != UNKNOWN]
        plain = [statistics.compute_interval(k, k, size, len(images), alpha) for k in observed]
        widths = (
            np.diff([v for k, v in intervals.items() if k != UNKNOWN]).sum(),
            np.diff(plain).sum(),
        )
        is_covered = result.accuracy_interval[0] <= accuracy <= result.accuracy_interval[1]
        trials.append((correct_count < LEVEL * len(certified), is_covered, *widths, len(certified)))
    is_false, is_covered_by_trial, width, plain_width, certified_counts = np.array(trials).T
    return {
        "accuracy": accuracy,
        "false_certificates": is_false.mean(),
        "accuracy_coverage": is_covered_by_trial.mean(),
        "worst_count_coverage": np.mean(covered, axis=0).min(),
        "relative_count_width": width.sum() / plain_width.sum(),
        "median_certified": np.median(certified_counts) / len(images),
    }


if __name__ == "__main__":
    for key, value in simulate_audits(RunDirectory(Path(sys.argv[1]))).items():
        print(f"{key}: {value:.3f}")
