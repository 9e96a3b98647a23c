import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestCentroid

from peerreview import representations
from peerreview.representations import project_with_pca
from peerreview.semicircles.embeddings import IvisEmbedder, TsneEmbedder


@pytest.mark.parametrize(
    "embedder_type", [TsneEmbedder, pytest.param(IvisEmbedder, marks=pytest.mark.external)]
)
def test_embeddings_separate_clusters_and_depend_only_on_the_seed(embedder_type):
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    vectors = (rng.normal(size=(400, 20)) + 4 * labels[:, None]).astype(np.float32)
    calls = []
    embed = embedder_type(lambda: calls.append(1) or vectors, 30)
    first, other = embed(1), embed(2)
    assert first.shape == (400, 2)
    assert NearestCentroid().fit(first, labels).score(first, labels) > 0.98
    assert np.array_equal(other, embedder_type(lambda: vectors, 30)(2))  # As after a resume.
    assert not np.allclose(first, other)
    assert len(calls) == 1


@pytest.mark.parametrize("vectors", [np.eye(3), np.zeros((40, 5))], ids=["three", "identical"])
def test_degenerate_inputs_give_a_finite_embedding(vectors):
    view = project_with_pca(vectors.__getitem__, len(vectors))
    assert np.isfinite(TsneEmbedder(lambda: view, 30)(0)).all()


def test_components_keep_distances_beyond_the_fitted_sample(monkeypatch):
    monkeypatch.setattr(representations, "PCA_SAMPLE_SIZE", 100)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(700, 10)) @ rng.normal(size=(10, 200))
    components = project_with_pca(vectors.__getitem__, 700)
    assert components.shape == (700, 50)
    assert np.allclose(pdist(components), pdist(vectors), rtol=1e-4)
