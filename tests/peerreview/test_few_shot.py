import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

from peerreview.ensemble import few_shot
from tests.helpers import HYPOTHESIS_SETTINGS


def create_clusters(count, seed=0):
    labels = np.arange(count) % 3
    vectors = np.eye(3, 8)[labels] + np.random.default_rng(seed).normal(0, 0.2, (count, 8))
    return normalize(vectors).astype(np.float32), labels


@pytest.mark.parametrize("count", [5, 40])  # Fewer and more labels than features.
def test_labelled_rows_equal_explicit_leave_one_out(monkeypatch, count):
    for name, value in {
        "ADAPTED_WEIGHTS": 0.7,
        "INITIAL_WEIGHTS": 0,
        "NOISE_VARIANCES": 0.3,
    }.items():
        monkeypatch.setattr(few_shot, name, [value])
    vectors, labels = create_clusters(60)
    adapted = np.random.default_rng(0).dirichlet([1, 1, 1], 60).astype(np.float32)
    actual = few_shot.fit_few_shot(vectors, adapted, adapted, labels[:count], 0.5)
    for index in range(3):
        order = np.array([*range(index), *range(index + 1, count), index, *range(count, 60)])
        inputs = vectors[order], adapted[order], adapted[order], labels[order][: count - 1]
        expected = few_shot.fit_few_shot(*inputs, 0.5)[count - 1]
        assert actual[index] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("offset", [0, 1])
def test_labels_keep_correct_predictions_and_replace_permuted_ones(offset):
    vectors, labels = create_clusters(300)
    adapted = np.eye(3, dtype=np.float32)[(labels + offset) % 3]
    scores = few_shot.fit_few_shot(vectors, adapted, adapted, labels[:9], 0.95)
    assert (scores.argmax(axis=1) == labels).mean() > 0.97


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 99), st.integers(0, 5))
def test_candidates_equal_a_plain_greedy_search(seed, labelled_count):
    vectors, confidence = create_clusters(25, seed)[0], np.random.default_rng(seed).random(25)
    selected = list(range(labelled_count))

    def compute_coverage(index):
        similarities = (vectors[[*selected, index]] @ vectors.T).max(axis=0).clip(0)
        return (similarities * (1.1 - confidence))[labelled_count:].sum()

    for _ in range(6):
        selected.append(max(sorted(set(range(25)) - set(selected)), key=compute_coverage))
    actual = few_shot.select_annotation_candidates(vectors, confidence, labelled_count, 6)
    assert (actual + labelled_count).tolist() == selected[labelled_count:]
