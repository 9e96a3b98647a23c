"""Index sampling, as a pure function of the seed and the step."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from datamodules.io.listing import UNLABELLED

Balance = Literal["undersample", "oversample"]


def sample_balanced_indices(labels: np.ndarray, mode: Balance, seed: Sequence[int]) -> np.ndarray:
    """Return labelled indices, with every class resized to the smallest or the largest class."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(labels == label) for label in np.unique(labels[labels != UNLABELLED])]
    size = (min if mode == "undersample" else max)(map(len, members))
    return np.concatenate([np.resize(rng.permutation(indices), size) for indices in members])


def get_batch_indices(count: int, batch_size: int, step: int, seed: Sequence[int]) -> np.ndarray:
    """Return batch number `step` of an infinite sequence of permutations of `range(count)`."""
    passes, offsets = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
    permutations = {i: _get_permutation(count, (*seed, int(i))) for i in np.unique(passes)}
    return np.concatenate([order[offsets[passes == i]] for i, order in permutations.items()])


@lru_cache(maxsize=16)
def _get_permutation(count: int, seed: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count)
