"""Low-dimensional representations for reviewers, computed in chunks.

None uses the classifier under review: a reviewer that shared its features would confirm its errors.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from torch import Tensor
from torch.nn import functional

PCA_SAMPLE_SIZE = 4096
CHUNK_SIZE = 256
THUMBNAIL_SIZE = 32


def apply_in_chunks(function: Callable[[np.ndarray], ArrayLike], indices: np.ndarray) -> np.ndarray:
    """`function` maps indices to a row each. `indices` must not be empty."""
    chunks = np.split(indices, np.arange(CHUNK_SIZE, len(indices), CHUNK_SIZE))
    return np.concatenate([np.asarray(function(chunk), np.float32) for chunk in chunks])


@torch.no_grad()
def project_with_pca(
    get_vectors: Callable[[np.ndarray], ArrayLike], count: int, dim: int = 50
) -> np.ndarray:
    """Project `get_vectors(indices)` for all indices below `count`, fitting PCA on a sample."""
    sampled, remaining = np.split(np.random.default_rng(0).permutation(count), [PCA_SAMPLE_SIZE])
    sample = apply_in_chunks(get_vectors, sampled)
    with np.errstate(invalid="ignore", divide="ignore"):  # Identical images have no variance.
        pca = PCA(min(dim, *sample.shape), iterated_power=2, random_state=0).fit(sample)
    projected = np.empty((count, pca.n_components_), dtype=np.float32)
    projected[sampled] = pca.transform(sample)
    if len(remaining):
        projected[remaining] = apply_in_chunks(
            lambda indices: pca.transform(np.asarray(get_vectors(indices), np.float32)), remaining
        )
    return projected


def compute_thumbnails(images: Tensor) -> Tensor:
    """Flatten average-pooled uint8 images."""
    size = min(images.shape[-1], THUMBNAIL_SIZE)
    return functional.adaptive_avg_pool2d(images / 255, size).flatten(1)
