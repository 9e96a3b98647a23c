"""The reviewing policy (section 4.3 of the paper): semicircles in a 2-D embedding."""

from typing import NamedTuple

import numpy as np

from peerreview.config import UNLABELLED, RadiusRule

R1_FACTOR = 0.8


class Semicircles(NamedTuple):
    """One row per class. A zero shift means a full disc, and a zero radius an empty region."""

    centres: np.ndarray  # (classes, 2): the training centroids
    shifts: np.ndarray  # (classes, 2): from training to pool centroid, the semicircle's direction
    radii: np.ndarray  # (classes,)


def fit_semicircles(
    points: np.ndarray, labels: np.ndarray, proposed: np.ndarray, rule: RadiusRule, scale: float = 1
) -> Semicircles:
    """`labels` has the training labels, some for each class, and `proposed` the pseudo-labels."""
    class_count = int(labels.max()) + 1
    centres = np.stack([points[labels == label].mean(axis=0) for label in range(class_count)])
    shifts, radii = np.zeros_like(centres), np.zeros(class_count)
    for label in np.unique(proposed[proposed != UNLABELLED]):
        offsets = points[proposed == label] - centres[label]
        shifts[label] = offsets.mean(axis=0)
        l1 = np.linalg.norm(shifts[label])
        # With more than two classes, the nearest one is the paper's "other" class.
        l0 = np.linalg.norm(np.delete(centres, label, axis=0) - centres[label], axis=1).min()
        if l0 == 0:
            continue
        if rule == "r1":
            radii[label] = R1_FACTOR * l1  # Eq. 1
        else:
            mu = np.linalg.norm(offsets, axis=1).mean()
            radii[label] = max(mu - l1**2 / l0, 0.0)  # Eq. 2, which can be negative
    return Semicircles(centres, shifts, scale * radii)


def is_inside_semicircle(points: np.ndarray, semicircles: Semicircles, label: int) -> np.ndarray:
    """The boundary counts as inside."""
    offsets = points - semicircles.centres[label]
    radius = semicircles.radii[label]
    is_near = np.linalg.norm(offsets, axis=1) <= radius
    return is_near & (offsets @ semicircles.shifts[label] >= 0) & (radius > 0)


def compute_acceptance_mask(
    points: np.ndarray, proposed: np.ndarray, semicircles: Semicircles
) -> np.ndarray:
    """True for proposals inside their own class's semicircle and outside every other."""
    mask = proposed != UNLABELLED
    for label in range(len(semicircles.radii)):
        mask &= is_inside_semicircle(points, semicircles, label) == (proposed == label)
    return mask
