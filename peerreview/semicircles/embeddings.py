"""Two-dimensional embeddings of the training and pool images, as a function of a seed."""

import os
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from openTSNE import TSNEEmbedding, initialization
from openTSNE.affinity import PerplexityBasedNN
from openTSNE.nearest_neighbors import PrecomputedNeighbors

from peerreview.neighbours import find_nearest_neighbours

# (exaggeration, steps). Semicircles depend only on the global layout, so the costly last phase is
# short. Without the first, a tight cluster such as the source can converge beside the wrong class.
TSNE_PHASES = ((100, 150), (12, 250), (1, 60))


class TsneEmbedder:
    """The embedding is unsupervised, so all rounds and attempts share one neighbour search."""

    def __init__(self, get_vectors: Callable[[], np.ndarray], neighbours: int) -> None:
        self._get_vectors, self._perplexity = get_vectors, neighbours

    @cached_property
    def _affinities(self) -> Any:
        distances, indices = find_nearest_neighbours(self._get_vectors(), 3 * self._perplexity)
        perplexity = min(self._perplexity, indices.shape[1] / 3)
        index = PrecomputedNeighbors(indices, distances.astype(float))
        return PerplexityBasedNN(perplexity=perplexity, knn_index=index)

    def __call__(self, seed: int) -> np.ndarray:
        # openTSNE scales P in place and back, and the rounding would depend on earlier calls.
        affinities = copy(self._affinities)
        affinities.P = affinities.P.copy()
        # Random initialisation makes each attempt differ from the previous one.
        points = TSNEEmbedding(
            initialization.random(affinities.P.shape[0], random_state=seed),
            affinities,
            negative_gradient_method="fft",
            n_interpolation_points=2,
            min_num_intervals=20,
            n_jobs=torch.get_num_threads(),
        )
        for exaggeration, step_count in TSNE_PHASES:
            points.optimize(step_count, exaggeration=exaggeration, momentum=0.8, inplace=True)
        return np.array(points)


class IvisEmbedder:
    def __init__(self, get_vectors: Callable[[], np.ndarray], neighbours: int) -> None:
        self._get_vectors, self._k = get_vectors, neighbours

    @cached_property
    def _inputs(self) -> tuple[np.ndarray, np.ndarray]:
        vectors = self._get_vectors()
        # Its network expects inputs near unit scale. A single factor preserves distance ratios.
        return vectors / (vectors[:, 0].std() or 1), find_nearest_neighbours(vectors, self._k)[1]

    def __call__(self, seed: int) -> np.ndarray:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"  # ivis fails on Keras 3.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        import tensorflow as tf
        import tf_keras
        from ivis import Ivis

        tf.config.set_visible_devices([], "GPU")  # TensorFlow would reserve the GPU's memory.
        tf_keras.backend.clear_session()
        tf_keras.utils.set_random_seed(seed)
        vectors, neighbours = self._inputs
        options = {"batch_size": min(128, len(vectors) - 1), "n_epochs_without_progress": 5}
        ivis = Ivis(k=neighbours.shape[1], neighbour_matrix=neighbours, verbose=0, **options)
        return np.asarray(ivis.fit_transform(vectors), dtype=float)
