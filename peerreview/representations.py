"""Low-dimensional representations for reviewers, computed in chunks.

None uses the classifier under review: a reviewer that shared its features would confirm its errors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from torch import Tensor
from torch.nn import functional

PCA_SAMPLE_SIZE, CHUNK_SIZE, THUMBNAIL_SIZE, BACKBONE_COMPONENT_COUNT = 4096, 256, 32, 128


@torch.no_grad()
def project_with_pca(get_vectors: Callable[..., Any], count: int, dim: int = 50) -> np.ndarray:
    """Project `get_vectors(indices)` for all indices below `count`, fitting PCA on a sample."""

    def load_chunks(indices: np.ndarray) -> Any:
        chunks = np.split(indices, np.arange(CHUNK_SIZE, len(indices), CHUNK_SIZE))
        return ((c, np.asarray(get_vectors(c), np.float32)) for c in chunks if len(c))

    sampled, remaining = np.split(np.random.default_rng(0).permutation(count), [PCA_SAMPLE_SIZE])
    sample = np.concatenate([vectors for _, vectors in load_chunks(sampled)])
    with np.errstate(invalid="ignore"):  # Identical images have zero total variance.
        pca = PCA(min(dim, *sample.shape), random_state=0).fit(sample)
    projected = np.empty((count, pca.n_components_), dtype=np.float32)
    projected[sampled] = pca.transform(sample)
    for indices, vectors in load_chunks(remaining):
        projected[indices] = pca.transform(vectors)
    return projected


def compute_thumbnails(images: Tensor) -> Tensor:
    """Flatten average-pooled uint8 images."""
    size = min(images.shape[-1], THUMBNAIL_SIZE)
    return functional.adaptive_avg_pool2d(images / 255, size).flatten(1)


def compute_half_whitened(get_vectors: Callable[[np.ndarray], Tensor], count: int) -> np.ndarray:
    """Without whitening, leading components such as pose and light would decide the neighbours."""
    components = project_with_pca(get_vectors, count, BACKBONE_COMPONENT_COUNT)
    return normalize(components / np.sqrt(components.std(axis=0) + 1e-6))
