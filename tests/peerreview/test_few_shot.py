import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from peerreview.recipe import Recipe
from peerreview.transduction.few_shot import regress_residuals, select_annotation_candidates
from tests.helpers import HYPOTHESIS_SETTINGS
from tests.peerreview.features import create_task, score_task


@pytest.mark.parametrize("count", [2, 7, 25])
def test_labelled_rows_equal_explicit_leave_one_out(count):
    rng = np.random.default_rng(0)
    features, prior = rng.normal(size=(30, 9)), softmax(rng.normal(size=(30, 3)), axis=1)
    labels = rng.integers(3, size=count)
    actual = regress_residuals(features, prior, labels, 0.6, Recipe())
    for row in range(count):
        order = np.append(np.delete(np.arange(30), row), row)
        scores = regress_residuals(
            features[order], prior[order], np.delete(labels, row), 0.6, Recipe()
        )
        assert actual[row] == pytest.approx(scores[-1], abs=1e-4)


def label_images(task, indices):
    others = np.setdiff1d(np.arange(len(task.pool)), indices)
    return task.select_pool(np.append(indices, others))._replace(labelled_count=len(indices))


@pytest.mark.parametrize("classes", [[0, 1, 2, 3, 4], [1, 0, 3, 2, 4], [1, 2, 3, 4, 0]])
def test_labels_keep_correct_predictions_and_replace_permuted_ones(classes):
    task = create_task(shift=0.5)
    task = task._replace(source_labels=np.array(classes)[task.source_labels])
    scores = score_task(label_images(task, np.arange(40)))
    assert scores.adapted.accuracy > 0.85
    assert scores.estimate.high > scores.unflagged_accuracy - 0.05


@pytest.mark.parametrize("class_count", [2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_labels_of_one_class_do_no_harm_and_leave_the_estimate_alone(class_count, seed):
    task = create_task(class_count, noise=5, class_shift=1, seed=seed)
    scores = score_task(label_images(task, np.flatnonzero(task.true_labels == 0)[:20]))
    assert scores.adapted.accuracy > scores.without_labels.accuracy - 0.03
    assert scores.estimate.value == pytest.approx(score_task(task).estimate.value, abs=0.05)


def test_a_random_sample_corrects_the_estimate():
    task = create_task(2, noise=12)
    before, after = score_task(task), score_task(label_images(task, np.arange(100)))
    assert abs(after.estimate.value - after.unflagged_accuracy) < 0.1
    assert (
        after.estimate.high - after.estimate.low < (before.estimate.high - before.estimate.low) / 2
    )


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 99), st.integers(0, 3))
def test_candidates_equal_a_plain_greedy_search(seed, labelled_count):
    vectors = np.random.default_rng(seed).normal(size=(25, 6))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    selected = list(range(labelled_count))

    def measure_coverage(index):
        similarities = vectors[labelled_count:] @ vectors[[*selected, index]].T
        return similarities.max(axis=1, initial=0).sum()

    for index in select_annotation_candidates(vectors, labelled_count, 5):
        best = max(measure_coverage(i) for i in range(25) if i not in selected)
        assert index not in selected and measure_coverage(index) == pytest.approx(best)
        selected.append(index)
