import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from peerreview import neighbours
from peerreview.neighbours import find_nearest_neighbours


def test_exact_neighbours_match_scikit_learn_far_from_the_origin():
    vectors = (np.random.default_rng(0).normal(size=(600, 20)) + 1000).astype(np.float32)
    expected = NearestNeighbors(n_neighbors=5).fit(vectors.astype(float)).kneighbors()
    distances, indices = find_nearest_neighbours(vectors, 5)
    assert (indices == expected[1]).all() and distances == pytest.approx(expected[0], rel=1e-5)


def test_approximate_neighbours_are_nearly_the_exact_ones_and_repeat(monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(2000, 8)).astype(np.float32)
    distances, indices = find_nearest_neighbours(vectors, 10)
    monkeypatch.setattr(neighbours, "MAX_EXACT_SEARCH_SIZE", 0)
    actual = find_nearest_neighbours(vectors, 10)
    assert (actual[1] == indices).mean() > 0.97
    assert np.median(np.abs(actual[0] - distances)) < 1e-5
    assert (find_nearest_neighbours(vectors, 10)[1] == actual[1]).all()
    copies = find_nearest_neighbours(np.ones((500, 8), np.float32), 10)[1]
    assert copies.min() >= 0 and copies.max() < 500
