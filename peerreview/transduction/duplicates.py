"""Find copies and near-copies, so that each counts once."""

import numpy as np

from peerreview.neighbours import find_nearest_neighbours

SEARCH_COUNT = 16  # Affects only the number of passes.


def find_originals(vectors: np.ndarray, relative_distance: float, kept_count: int) -> np.ndarray:
    """Return the index of each row's original. The first `kept_count` rows are their own.

    A row joins only an original, so a dense sequence of frames is thinned, not chained into one.
    """
    originals = np.arange(len(vectors))
    candidates = originals.copy()
    while len(candidates) > 1 and relative_distance:
        variance = vectors[originals == np.arange(len(vectors))].var(axis=0, dtype=float).sum()
        distances, neighbours = find_nearest_neighbours(vectors[candidates], SEARCH_COUNT)
        is_near = distances <= relative_distance * np.sqrt(2 * variance) + 1e-5
        is_original = np.ones(len(candidates), dtype=bool)
        for index in np.flatnonzero(is_near.any(axis=1) & (candidates >= kept_count)):
            near = neighbours[index, is_near[index]]
            if len(earlier := near[is_original[near] & (near < index)]):
                is_original[index], originals[candidates[index]] = False, candidates[earlier[0]]
        # A row whose furthest neighbour was near may have more copies than the search returned.
        if is_original.all() or not is_near[:, -1].any():
            break
        candidates = candidates[is_original & is_near.any(axis=1)]
    while (originals[originals] != originals).any():
        originals = originals[originals]
    return originals
