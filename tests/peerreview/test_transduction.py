"""The default method on generated features. Each part has a task that fails without it."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from experiments.benchmarks.robustness import perturbations
from experiments.benchmarks.robustness.scoring import score_case
from experiments.benchmarks.robustness.study import run_study
from peerreview.config import AblatedComponent
from peerreview.recipe import Recipe
from peerreview.transduction import pipeline, trust
from peerreview.transduction.duplicates import find_originals
from peerreview.transduction.inference import compute_prototype_similarities
from peerreview.transduction.network import create_network_outputs
from peerreview.transduction.policy import select_top_fraction_per_class
from tests.helpers import HYPOTHESIS_SETTINGS
from tests.peerreview.features import DIM, build_case, create_task, score_task

NO_LABELS = np.zeros(0, dtype=int)


def create_copied_task(seed):
    """One image has 600 near-copies."""
    task = create_task(class_shift=1, shift=0.5, seed=seed)
    copies = task.select_pool(np.append(np.arange(300), np.zeros(600, int)))
    copies.pool[300:] += np.random.default_rng(0).normal(0, 0.002, (600, DIM))
    return copies._replace(scored_count=300)


def apply_perturbation(name, task):
    return perturbations.PERTURBATIONS[name](task, np.random.default_rng(0))


TASKS = {
    "class-names": lambda seed: create_task(class_shift=4, noise=2, name_noise=0.5, seed=seed),
    "prototypes": lambda seed: create_task(class_shift=1.5, noise=2.5, pool_size=600, seed=seed),
    "graph": lambda seed: apply_perturbation(
        "catch-all", create_task(class_count=12, noise=1.5, class_shift=0.7, seed=seed)
    ),
    "duplicates": create_copied_task,
    "label-shift": lambda seed: apply_perturbation("one class", create_task(seed=seed)),
    "open-set": lambda seed: apply_perturbation(
        "unknown classes", create_task(class_count=9, name_noise=0.2, seed=seed)
    ),
}


@pytest.mark.parametrize("component", get_args(AblatedComponent)[1:])
def test_each_part_raises_the_accuracy_on_its_task(component):
    tasks = [TASKS[component](seed) for seed in range(4)]
    full, ablated = (
        np.mean([score_task(task, without).unflagged_accuracy for task in tasks])
        for without in ("nothing", component)
    )
    assert full > 0.75 and full > ablated + 0.01


def test_a_domain_shift_is_removed():
    case = build_case(create_task(shift=1.5))
    uncentred = score_case(case, replace(Recipe(), shift_intercept=-np.inf))
    assert score_case(case, Recipe()).adapted.accuracy > 0.95 > uncentred.adapted.accuracy


@pytest.mark.parametrize("name", ["rare class", "catch-all", "long-tailed"])
def test_a_rare_class_is_neither_erased_nor_inflated(name):
    task = apply_perturbation(name, create_task(class_count=8, pool_size=800))
    assert min(score_task(task).adapted) > 0.95


def test_the_estimate_falls_with_the_accuracy():
    easy, hard = (score_task(create_task(class_shift=size, shift=size / 3)) for size in (0, 6))
    assert easy.estimate.value > 0.9 and easy.accepted_fraction > 0.7
    assert hard.unflagged_accuracy < 0.7 and hard.estimate.low < 0.5 and not hard.accepted_fraction


@pytest.mark.parametrize(
    ("is_network_correct", "source_accuracy", "label_count", "expected_weight"),
    [(True, 0.99, 0, 1), (False, 0.6, 0, 0), (True, 0.6, 30, 1), (False, 0.99, 30, 0)],
)
def test_a_network_is_weighted_by_its_source_accuracy_and_by_labels(
    is_network_correct, source_accuracy, label_count, expected_weight
):
    """Exactly one of the frozen model and the network confuses two classes."""
    task, swapped = create_task(shift=0.7), np.array([1, 0, 2, 3, 4])
    if is_network_correct:
        task = task._replace(source_labels=swapped[task.source_labels])
    network_labels = task.true_labels if is_network_correct else swapped[task.true_labels]
    frozen = pipeline.adapt_without_labels(build_case(task).evidence, Recipe())
    outputs = create_network_outputs(
        9 * np.eye(5, dtype="f")[network_labels], task.pool, np.zeros(300, bool), source_accuracy
    )
    fused = pipeline.add_network(frozen, outputs, task.true_labels[:label_count], Recipe())
    assert fused.network_weight == pytest.approx(expected_weight, abs=0.2)
    assert (fused.posterior.labels == task.true_labels).mean() > 0.95


def test_a_noisy_network_does_not_replace_a_consistent_frozen_model():
    task = create_task(shift=0.7)
    frozen = pipeline.adapt_without_labels(build_case(task).evidence, Recipe())
    labels = (task.true_labels + (np.arange(300) % 20 == 0)) % 5
    outputs = create_network_outputs(
        9 * np.eye(5, dtype="f")[labels], task.pool, np.zeros(300, bool), 0.99
    )
    assert pipeline.add_network(frozen, outputs, labels[:0], Recipe()).network_weight < 0.5


def test_prototype_similarities_equal_explicit_leave_one_out():
    rng = np.random.default_rng(0)
    points, priors = rng.normal(size=(12, 5)), rng.normal(size=(3, 5))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    probabilities = softmax(rng.normal(size=(12, 3)), axis=1)
    actual = compute_prototype_similarities(points, probabilities, priors)
    for row, label in np.ndindex(12, 3):
        mean = priors[label] + sum(
            probabilities[i, label] * points[i] for i in range(12) if i != row
        )
        assert actual[row, label] == pytest.approx(points[row] @ mean / np.linalg.norm(mean))


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 99), st.integers(0, 5))
def test_copies_share_one_original(seed, kept_count):
    rng = np.random.default_rng(seed)
    groups = np.append(np.arange(20), rng.integers(3, size=rng.integers(200)))
    vectors = (rng.normal(size=(20, 30))[groups] + rng.normal(0, 1e-3, (len(groups), 30))).astype(
        "f"
    )
    assert (find_originals(vectors, 0.15, kept_count) == groups).all()


def test_a_dense_sequence_is_thinned_but_not_chained():
    vectors = np.linspace(0, 1, 500, dtype="f")[:, None]
    originals = find_originals(vectors, 0.15, 0)
    assert len(set(originals)) >= 8 and abs(vectors - vectors[originals]).max() < 0.15


def test_top_fraction_is_selected_per_class():
    probabilities = np.array([[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.6, 0.4], [0.45, 0.55]])
    assert select_top_fraction_per_class(probabilities, 0.5).tolist() == [1, 1, 0, 0, 1]


def test_temperature_gives_the_requested_mean_confidence():
    logits = np.random.default_rng(0).normal(size=(50, 4)).astype("f")
    assert trust.calibrate_logits(logits, 0.7).max(axis=1).mean() == pytest.approx(0.7, abs=1e-3)


def test_the_study_scores_a_data_set_without_its_own_labels():
    """Reversing one data set's true labels must leave its estimate unchanged."""
    tasks = {name: create_task(3, 60, class_shift=i, seed=i) for i, name in enumerate("abc")}
    cases = [build_case(task, name=name) for name, task in tasks.items()]
    rows = []
    for first in (cases[0], cases[0]._replace(true_labels=2 - cases[0].true_labels)):
        rows.append(run_study([first, *cases[1:]], Recipe())[1].rows)
    assert rows[0][0][2] != rows[1][0][2] and rows[0][0][3:6] == rows[1][0][3:6]
    assert rows[0][1][3] != rows[1][1][3]
