"""Reduce backbone features to the arrays that the model reads. No target label affects them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import sparse

from peerreview.neighbours import find_nearest_neighbours
from peerreview.recipe import Recipe
from peerreview.representations import apply_in_chunks, project_with_pca
from peerreview.transduction.duplicates import find_originals


class FeatureSet(NamedTuple):
    """Rows are the source's images, then the labelled target images, then the other targets."""

    get_features: Callable[[np.ndarray], np.ndarray]  # From indices.
    columns: Sequence[slice]  # By backbone.
    source_labels: np.ndarray
    target_count: int
    labelled_count: int
    class_count: int
    text_embeddings: np.ndarray | None  # (classes, feature_dim), zero outside their backbone.


class Evidence(NamedTuple):
    """Target rows are the distinct images, with the labelled ones first."""

    source: np.ndarray  # Principal components.
    target: np.ndarray
    columns: list[slice]  # By backbone.
    source_labels: np.ndarray  # One-hot.
    source_cosines: np.ndarray  # To the class names, or zero.
    target_cosines: np.ndarray
    graph: sparse.csr_array  # (target, source + target), with rows that sum to 1.
    distinct_indices: np.ndarray  # Of each row, among all target images.
    rows: np.ndarray  # Of each target image.

    @property
    def class_count(self) -> int:
        return self.source_labels.shape[1]


def build_evidence(features: FeatureSet, recipe: Recipe) -> Evidence:
    source_count = len(features.source_labels)
    count = source_count + features.target_count

    def project_backbone(columns: slice) -> np.ndarray:
        return project_with_pca(
            lambda indices: features.get_features(indices)[:, columns],
            count,
            recipe.component_count,
        )

    parts = list(map(project_backbone, features.columns))
    ends = [0, *accumulate(part.shape[1] for part in parts)]
    columns = list(map(slice, ends, ends[1:]))
    source, target = np.split(np.concatenate(parts, axis=1), [source_count])
    cosines = np.zeros((count, features.class_count), np.float32)
    if (text := features.text_embeddings) is not None:
        cosines = apply_in_chunks(lambda i: features.get_features(i) @ text.T, np.arange(count))
    originals = find_originals(target, recipe.duplicate_distance, features.labelled_count)
    distinct_indices, rows = np.unique(originals, return_inverse=True)
    target = target[distinct_indices]
    return Evidence(
        source=source,
        target=target,
        columns=columns,
        source_labels=np.eye(features.class_count, dtype=np.float32)[features.source_labels],
        source_cosines=cosines[:source_count],
        target_cosines=cosines[source_count:][distinct_indices],
        graph=build_graph(source, target, columns, recipe.neighbour_count),
        distinct_indices=distinct_indices,
        rows=rows,
    )


def build_graph(
    source: np.ndarray, target: np.ndarray, columns: Sequence[slice], neighbour_count: int
) -> sparse.csr_array:
    """Connect two images if either is among the other's nearest neighbours."""
    vectors = whiten_components(np.concatenate([source, target]), columns)
    neighbours = find_nearest_neighbours(vectors, neighbour_count)[1]
    count, offsets = len(vectors), np.arange(len(vectors) + 1) * neighbours.shape[1]
    weights = np.ones(neighbours.size, np.float32)
    directed = sparse.csr_array((weights, neighbours.ravel(), offsets), shape=(count, count))
    edges = sparse.csr_array(directed + directed.T)[len(source) :]
    return sparse.csr_array(edges / edges.sum(axis=1).clip(1)[:, None], dtype=np.float32)


def whiten_components(vectors: np.ndarray, columns: Sequence[slice]) -> np.ndarray:
    """Otherwise leading components, such as pose and lighting, would decide the neighbours."""
    deviations = vectors.std(axis=0)
    floor = 0.05 * deviations.max() + 1e-9  # The trailing components of few images are noise.
    return normalise_parts((vectors - vectors.mean(axis=0)) / deviations.clip(floor), columns)


def normalise_parts(vectors: np.ndarray, columns: Sequence[slice]) -> np.ndarray:
    """Return unit vectors, in which each backbone has the same length."""
    parts = [normalise_rows(vectors[:, part]) for part in columns]
    return np.concatenate(parts, axis=1) / np.float32(len(parts) ** 0.5)


def normalise_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None].clip(1e-6)
