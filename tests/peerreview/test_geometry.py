import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from peerreview.semicircles.geometry import (
    Semicircles,
    compute_acceptance_mask,
    fit_semicircles,
    is_inside_semicircle,
)
from tests.helpers import HYPOTHESIS_SETTINGS


def create_scene(trained, proposals):
    """Both are lists of (label, x, y)."""
    points = np.array([row[1:] for row in trained + proposals], dtype=float)
    training_labels = np.array([row[0] for row in trained] + [-1] * len(proposals))
    proposed = np.array([-1] * len(trained) + [row[0] for row in proposals])
    return points, training_labels, proposed


def review_proposals(trained, proposals, rule="r1", scale=1.0):
    points, training_labels, proposed = create_scene(trained, proposals)
    flags = compute_acceptance_mask(
        points, proposed, fit_semicircles(points, training_labels, proposed, rule, scale)
    )
    assert not flags[: len(trained)].any()
    return flags[len(trained) :].tolist()


# Centroids at (0, 0) and (20, 0), so l0 is 20.
TRAINED = [(0, -1, 0), (0, 1, 0), (1, 20, 3), (1, 20, -3)]


def test_radii_match_worked_example():
    # Class 0: l1 = 4 and mu = 5. Class 1: l1 = mu = 10.
    arrays = create_scene(TRAINED, [(0, 4, 3), (0, 4, -3), (1, 20, 10)])
    r1 = fit_semicircles(*arrays, "r1")
    assert r1.centres.tolist() == [[0, 0], [20, 0]]
    assert r1.shifts.tolist() == [[4, 0], [0, 10]]
    assert r1.radii == pytest.approx([3.2, 8])
    assert fit_semicircles(*arrays, "r2").radii == pytest.approx([5 - 16 / 20, 10 - 100 / 20])
    assert fit_semicircles(*arrays, "r1", 1.2).radii == pytest.approx([3.84, 9.6])


def test_semicircle_faces_the_shift_and_includes_its_boundary():
    region = Semicircles(np.array([[1.0, 1.0]]), np.array([[0.0, 7.0]]), np.array([5.0]))
    points = np.array([[1, 2], [4, 5], [6, 1], [1, 1], [1, 0.9], [4, 5.1], [6.1, 1]])
    assert is_inside_semicircle(points, region, 0).tolist() == [True] * 4 + [False] * 3


def test_points_outside_are_rejected_and_relaxation_enlarges_the_radius():
    # The shift is (5, 0): the radius is 4, or 4.8 when relaxed.
    proposals = [(0, 3, 0), (0, -1, 0), (0, 4.5, 0), (0, 13.5, 0)]
    assert review_proposals(TRAINED, proposals) == [True, False, False, False]
    assert review_proposals(TRAINED, proposals, scale=1.2) == [True, False, True, False]


def test_the_overlap_is_rejected_for_both_and_nothing_is_relabelled():
    # Shifts of 15 toward each other: the regions reach x = 12 and x = 8.
    proposals = [(0, 5, 0), (0, 10, 0), (0, 30, 0), (1, 15, 0), (1, 10, 0), (1, 2, 0), (1, -7, 0)]
    assert review_proposals(TRAINED, proposals) == [True, False, False, True, False, False, False]


def test_no_shift_stalls_r1_and_gives_r2_a_full_disc():
    ring = [(0, 1, 0), (0, -1, 0), (0, 0, 4), (0, 0, -4), (0, 0, 0)]  # mu = 2
    assert review_proposals(TRAINED, ring, "r1") == [False] * 5
    assert review_proposals(TRAINED, ring, "r2") == [True, True, False, False, True]


def test_a_negative_r2_is_empty_however_relaxed():
    proposals = [(0, 0, 0), (0, 0, 60)]  # mu - l1^2 / l0 = 30 - 45
    assert fit_semicircles(*create_scene(TRAINED, proposals), "r2", 100).radii.tolist() == [0, 0]
    assert review_proposals(TRAINED, proposals, "r2", 100) == [False, False]


@pytest.mark.parametrize("rule", ["r1", "r2"])
def test_coinciding_centroids_accept_nothing(rule):
    assert review_proposals([(0, 0, 0), (1, 0, 0)], [(0, 1, 0), (0, 9, 0)], rule) == [False, False]


def test_a_class_without_proposals_rejects_nothing():
    assert review_proposals(TRAINED, [(0, 20, 0), (0, 60, 0)]) == [True, False]
    assert review_proposals(TRAINED, []) == []


def test_with_three_classes_l0_is_the_nearest_and_any_other_may_reject():
    trained = [*TRAINED, (2, 0, 8)]
    arrays = create_scene(trained, [(0, 4, 3), (0, 4, -3)])
    assert fit_semicircles(*arrays, "r2").radii[0] == pytest.approx(5 - 16 / 8)
    own = [(0, 0, 1), (0, 0, 4), (0, 0, 13)]  # Reaches y = 4.8.
    assert review_proposals(trained, own) == [True, True, False]
    assert review_proposals(trained, [*own, (2, 0, 2)])[:3] == [
        True,
        False,
        False,
    ]  # Down to y = 3.2.


def review_with_reference(trained, proposals, rule):
    """Section 4.3 again, with complex numbers and angles."""

    def select_points(rows, label):
        return [complex(x, y) for owner, x, y in rows if owner == label]

    labels = {row[0] for row in trained}
    centre = {c: sum(select_points(trained, c)) / len(select_points(trained, c)) for c in labels}

    def is_covered(c, z):
        points = select_points(proposals, c)
        if not points:
            return False
        shift = sum(points) / len(points) - centre[c]
        l1, l0 = abs(shift), min(abs(centre[c] - centre[o]) for o in labels - {c})
        mu = sum(abs(p - centre[c]) for p in points) / len(points)
        radius = 0.8 * l1 if rule == "r1" else (mu - l1) + l1 * (1 - l1 / l0)
        turned = (z - centre[c]) / shift
        return (
            abs(z - centre[c]) <= radius
            and abs(math.atan2(turned.imag, turned.real)) <= math.pi / 2
        )

    return [
        {c for c in labels if is_covered(c, complex(x, y))} == {label} for label, x, y in proposals
    ]


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from(["r1", "r2"]))
def test_decisions_match_the_reference_under_similarity_transforms(seed, classes, rule):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 6, (classes, 2))
    trained = [(c, *(centres[c] + rng.normal(size=2))) for c in list(range(classes)) * 2]
    proposals = [(c, *(centres[c] + rng.normal(2, 3, 2))) for c in rng.integers(classes, size=40)]
    expected = review_with_reference(trained, proposals, rule)
    assert review_proposals(trained, proposals, rule) == expected

    def transform_points(rows):
        return [(c, 3 * y + 7, 3 * x - 2) for c, x, y in rows]

    assert (
        review_proposals(transform_points(trained), transform_points(proposals), rule) == expected
    )
