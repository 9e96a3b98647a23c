"""k-nearest-neighbour search, in near-linear time and memory."""

from typing import Any

import numpy as np
import torch
from usearch.index import Index

MAX_EXACT_SEARCH_SIZE, QUERY_CHUNK_SIZE = 30_000, 256


def find_nearest_neighbours(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return distances and indices, (n, count), nearest first and without the vector itself."""
    count = min(count, len(vectors) - 1)
    if count == 0:
        return np.empty((len(vectors), 0)), np.empty((len(vectors), 0), dtype=int)
    if len(vectors) <= MAX_EXACT_SEARCH_SIZE:
        return _search_exhaustively(vectors, count)
    keys = np.arange(len(vectors))
    index = Index(ndim=vectors.shape[1], metric="l2sq", dtype="f32", expansion_add=64)
    index.add(keys, vectors, threads=1)  # Parallel insertion is not deterministic.
    matches: Any = index.search(vectors, count + 1)
    # Among many duplicates, a search can return too few results or omit the query itself.
    invalid = (matches.keys == keys[:, None]) | (np.arange(count + 1) >= matches.counts[:, None])
    order = np.argsort(invalid, axis=1, kind="stable")[:, :count]
    indices = np.where(invalid, keys[:, None], matches.keys.astype(int))
    squares = np.where(invalid, 0, matches.distances)
    return np.sqrt(np.take_along_axis(squares, order, 1)), np.take_along_axis(indices, order, 1)


def _search_exhaustively(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """In float32, where scikit-learn would use float64. Centring preserves precision."""
    points = torch.tensor(vectors - vectors.mean(axis=0), dtype=torch.float32)
    offsets, distances, indices = -points.square().sum(dim=1) / 2, [], []
    for start in range(0, len(points), QUERY_CHUNK_SIZE):
        queries = points[start : start + QUERY_CHUNK_SIZE]
        scores = torch.addmm(offsets, queries, points.T)
        scores.diagonal(start).fill_(-torch.inf)
        indices.append(scores.topk(count).indices)
        distances.append((points[indices[-1]] - queries[:, None]).norm(dim=2))
    return torch.cat(distances).double().numpy(), torch.cat(indices).numpy()
