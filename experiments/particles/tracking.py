"""Link detections across frames, and measure whether the links are better than chance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from experiments.particles.detection import Detection

MAX_MISSED_FRAMES = 2
MAX_HIDDEN_FRAMES = 200  # Merged with another particle, or at the border.
MAX_SIZE_RATIO = 1.6
MAX_SPLIT_SIZE_RATIO = 2.0  # For a piece of an outline, which may lack a hidden part.
MERGED_SIZE_RATIO = 1.12
VELOCITY_HORIZON = 10
CANDIDATE_COUNT = 3
MAX_DROPPED_COUNT = 12  # Frames in a row that neither timestamps nor names reveal.
MIN_GAP_TRACK_COUNT = 3
MIN_GAP_HIT_FRACTION = 0.6
CONTROL_SPACINGS = 1.5  # How far the control's predictions are displaced.
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass
class Track:
    identifier: int
    position: np.ndarray  # Where it was last seen.
    velocity: np.ndarray  # Pixels per frame interval.
    diameter: float
    view_count: int = 1
    age: float = 0  # Frame intervals since it was last seen.
    missed_count: int = 0


class Candidates(NamedTuple):
    """Each track's nearest detections, as arrays of shape (tracks, candidates)."""

    indices: np.ndarray
    distances: np.ndarray
    is_link: np.ndarray  # Near enough, and of a similar size.
    is_cover: np.ndarray  # The track may be hidden in this detection.


class Tracker:
    """Nearest-neighbour matching to constant-velocity predictions."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = np.array(size)
        self.tracks: list[Track] = []
        self.particle_count = 0
        self.time_offset = 0.0  # The intervals that the motion shows to be missing so far.
        self.gap_count = 0
        self._trial_count = self._hit_count = self._control_hit_count = 0

    @property
    def link_score(self) -> float | None:
        """1 if each particle is found where it is expected, and 0 if as often as elsewhere."""
        if self._trial_count <= self._control_hit_count:
            return 0.0 if self._trial_count else None
        surplus = self._hit_count - self._control_hit_count
        return max(surplus / (self._trial_count - self._control_hit_count), 0)

    def update(self, detections: list[Detection], interval: float = 1) -> list[Track | None]:
        """Return each detection's track, or None if it touches the border or another particle.

        A detection into which two tracks have moved is marked as touching, in place.
        """
        measured = [track.velocity for track in self.tracks if track.view_count > 1]
        flow = np.median(measured, axis=0) if measured else np.zeros(2)
        tree = KDTree([detection[:2] for detection in detections]) if detections else None
        interval = self._correct_interval(tree, interval) if tree else interval
        is_recent = np.array([track.age == 0 for track in self.tracks], dtype=bool)
        for track in self.tracks:
            track.age, track.missed_count = track.age + interval, track.missed_count + 1
            track.velocity = track.velocity if track.view_count > 1 else flow
        matches, fragments = dict[int, Track](), set[int]()
        if self.tracks and tree:
            matches, fragments = self._match(detections, tree, is_recent)
        self.tracks = [
            t
            for t in self.tracks
            if t.missed_count <= MAX_MISSED_FRAMES and t.age <= MAX_HIDDEN_FRAMES
        ]
        for index, detection in enumerate(detections):
            if index in matches:
                _advance_track(matches[index], detection)
            elif index in fragments:
                detections[index] = detection._replace(is_touching=True)
            elif not detection.flag:
                position = np.array(detection[:2])
                matches[index] = Track(self.particle_count, position, flow, detection.diameter)
                self.tracks.append(matches[index])
                self.particle_count += 1
        return [matches.get(index) for index in range(len(detections))]

    def _correct_interval(self, tree: KDTree, interval: float) -> float:
        """Find frames that were dropped or repeated unnoticed, from the tracks that fit them."""
        tracks = [track for track in self.tracks if track.view_count > 2 and track.age == 0]
        if len(tracks) < MIN_GAP_TRACK_COUNT:
            return interval
        positions, velocities, diameters = _stack_tracks(tracks)
        step_lengths = np.hypot(*velocities.T)
        radii = np.minimum(step_lengths / 2, diameters / 2)

        def compute_hit_fraction(duration: float) -> float:
            predicted = positions + duration * velocities
            is_inside = self._is_inside(predicted, diameters)
            hit_count = (tree.query(predicted)[0] < radii)[is_inside].sum()
            return float(hit_count / max(is_inside.sum(), MIN_GAP_TRACK_COUNT))

        if (
            np.median(step_lengths) < 1
            or compute_hit_fraction(interval) >= MIN_GAP_HIT_FRACTION / 2
        ):
            return interval
        best = max([0, *(interval + np.arange(1, MAX_DROPPED_COUNT + 1))], key=compute_hit_fraction)
        if compute_hit_fraction(best) < MIN_GAP_HIT_FRACTION:
            return interval
        self.time_offset += best - interval
        self.gap_count += 1
        return float(best)

    def _is_inside(self, positions: np.ndarray, diameters: np.ndarray) -> np.ndarray:
        margins = diameters[:, None] / 2
        return ((positions > margins) & (positions < self.size - margins)).all(axis=1)

    def _match(
        self, detections: list[Detection], tree: KDTree, is_recent: np.ndarray
    ) -> tuple[dict[int, Track], set[int]]:
        """Also return the pieces that may belong to a track, and so must not start one."""
        positions, velocities, diameters = _stack_tracks(self.tracks)
        ages = np.array([track.age for track in self.tracks])
        predicted = positions + ages[:, None] * velocities
        self._mark_merged(detections, *tree.query(predicted))
        spacing = np.median(tree.query(tree.data, [2])[0]) if len(detections) > 1 else 0
        reaches = diameters * (0.75 + 0.03 * ages) + 0.25 * np.hypot(*velocities.T) * ages**0.5
        # Without a velocity, a particle may be anywhere nearer than the others usually are.
        first_reaches = np.maximum(reaches, np.maximum(2 * diameters, spacing / 2))
        reaches = np.where([track.view_count > 1 for track in self.tracks], reaches, first_reaches)
        candidates = _find_candidates(detections, tree, predicted, diameters, reaches)

        # The control looks for each particle somewhere else, in the same way.
        angles = GOLDEN_ANGLE * (self._trial_count + np.arange(len(predicted)))
        lengths = np.maximum(CONTROL_SPACINGS * spacing, 2 * reaches)[:, None]
        displaced = (
            predicted + lengths * np.column_stack([np.cos(angles), np.sin(angles)])
        ) % self.size
        control = _find_candidates(detections, tree, displaced, diameters, reaches)
        is_trial = is_recent & self._is_inside(predicted, diameters)
        self._trial_count += int(is_trial.sum())
        self._hit_count += int(
            (candidates.is_link | candidates.is_cover)[is_trial].any(axis=1).sum()
        )
        self._control_hit_count += int(
            (control.is_link | control.is_cover)[is_trial].any(axis=1).sum()
        )

        matches: dict[int, Track] = {}
        rows, columns = candidates.is_link.nonzero()
        sizes = np.array([detection.diameter for detection in detections])[candidates.indices]
        costs = (candidates.distances + np.abs(sizes - diameters[:, None]))[rows, columns]
        for row, column in zip(rows[costs.argsort()], columns[costs.argsort()], strict=True):
            track, index = self.tracks[row], int(candidates.indices[row, column])
            if track.missed_count and index not in matches:
                matches[index], track.missed_count = track, 0
        fragments = set()
        for row, column in zip(*candidates.is_cover.nonzero(), strict=True):
            track, index = self.tracks[row], int(candidates.indices[row, column])
            if detections[index].is_split and (track.missed_count or matches.get(index) is track):
                fragments.add(index)
        for row in np.flatnonzero(candidates.is_cover.any(axis=1)):
            self.tracks[row].missed_count = 0
        return matches, fragments - matches.keys()

    def _mark_merged(
        self, detections: list[Detection], distances: np.ndarray, indices: np.ndarray
    ) -> None:
        """Two particles that overlap almost fully have a convex outline."""
        occupants: dict[int, list[float]] = {}
        for track, distance, index in zip(self.tracks, distances, indices, strict=True):
            if track.view_count > 1 and distance < detections[index].length / 2:
                occupants.setdefault(index, []).append(track.diameter)
        for index, diameters in occupants.items():
            if diameters[1:] and detections[index].diameter > MERGED_SIZE_RATIO * min(diameters):
                detections[index] = detections[index]._replace(is_touching=True)


def _stack_tracks(tracks: list[Track]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    positions, velocities = (
        np.array([t.position for t in tracks]),
        np.array([t.velocity for t in tracks]),
    )
    return positions, velocities, np.array([track.diameter for track in tracks])


def _find_candidates(
    detections: list[Detection],
    tree: KDTree,
    predicted: np.ndarray,
    diameters: np.ndarray,
    reaches: np.ndarray,
) -> Candidates:
    distances, indices = tree.query(predicted, range(1, min(CANDIDATE_COUNT, len(detections)) + 1))
    values = np.array([(d.diameter, d.length, bool(d.flag), d.is_split) for d in detections])
    sizes, lengths, is_flagged, is_split = np.moveaxis(values[indices], -1, 0)
    ratios = np.maximum(sizes / diameters[:, None], diameters[:, None] / sizes)
    max_ratios = np.where(is_split, MAX_SPLIT_SIZE_RATIO, MAX_SIZE_RATIO)
    is_link = (is_flagged == 0) & (distances < reaches[:, None]) & (ratios < max_ratios)
    is_within = distances < (lengths + diameters[:, None] / 2) / 2
    can_hide = (is_flagged > 0) | (is_split > 0) | (sizes > MAX_SIZE_RATIO * diameters[:, None])
    return Candidates(indices, distances, is_link, is_within & can_hide)


def _advance_track(track: Track, detection: Detection) -> None:
    if not track.age:  # The frame is a repetition.
        return
    position = np.array(detection[:2])
    weight = min(max(1 / track.view_count, track.age / VELOCITY_HORIZON), 1)
    track.velocity = track.velocity + weight * (
        (position - track.position) / track.age - track.velocity
    )
    track.diameter += (detection.diameter - track.diameter) / min(track.view_count + 1, 4)
    track.position, track.view_count, track.age = position, track.view_count + 1, 0
