"""Link detections across frames, so that each particle counts once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from experiments.particles.detection import Detection

MAX_MISSED_FRAMES, MAX_HIDDEN_FRAMES = 2, 200  # Hidden: merged with another, or at the border.
MAX_SIZE_RATIO, MERGED_SIZE_RATIO, VELOCITY_HORIZON, CANDIDATE_COUNT = 1.6, 1.12, 10, 3


@dataclass
class Track:
    identifier: int
    position: np.ndarray  # Where it was last seen alone.
    velocity: np.ndarray  # Pixels per frame.
    diameter: float
    view_count: int = 1
    age: int = 0  # Frames since it was last seen alone.
    missed_count: int = 0


class Tracker:
    """Nearest-neighbour matching to constant-velocity predictions."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.particle_count = 0

    def update(self, detections: list[Detection]) -> list[Track | None]:
        """Return each detection's track, or None if it touches the border or another particle.

        A detection into which two tracks have moved is marked as touching, in place.
        """
        measured = [track.velocity for track in self.tracks if track.view_count > 1]
        flow = np.median(measured, axis=0) if measured else np.zeros(2)
        for track in self.tracks:
            track.age, track.missed_count = track.age + 1, track.missed_count + 1
            track.velocity = track.velocity if track.view_count > 1 else flow
        matches = self._match(detections) if self.tracks and detections else {}
        self.tracks = [
            t
            for t in self.tracks
            if t.missed_count <= MAX_MISSED_FRAMES and t.age <= MAX_HIDDEN_FRAMES
        ]
        for index, detection in enumerate(detections):
            position = np.array(detection[:2])
            if index in matches:
                track = matches[index]
                weight = min(max(1 / track.view_count, track.age / VELOCITY_HORIZON), 1)
                track.velocity = track.velocity + weight * (
                    (position - track.position) / track.age - track.velocity
                )
                track.diameter += (detection.diameter - track.diameter) / min(
                    track.view_count + 1, 4
                )
                track.position, track.view_count, track.age = position, track.view_count + 1, 0
            elif not (detection.at_border or detection.is_touching):
                matches[index] = Track(self.particle_count, position, flow, detection.diameter)
                self.tracks.append(matches[index])
                self.particle_count += 1
        return [matches.get(index) for index in range(len(detections))]

    def _match(self, detections: list[Detection]) -> dict[int, Track]:
        predicted = np.array([track.position + track.age * track.velocity for track in self.tracks])
        tree = KDTree([detection[:2] for detection in detections])
        distances, indices = tree.query(
            predicted, range(1, min(CANDIDATE_COUNT, len(detections)) + 1)
        )
        self._mark_merged(detections, distances[:, 0], indices[:, 0])
        # Without a velocity, a particle may be anywhere nearer than the others usually are.
        spacing = np.median(tree.query(tree.data, [2])[0]) if len(detections) > 1 else 0
        matches: dict[int, Track] = {}
        for row, column in zip(
            *np.unravel_index(distances.argsort(axis=None), distances.shape), strict=True
        ):
            track, detection = self.tracks[row], detections[index := int(indices[row, column])]
            if not track.missed_count:
                continue
            if detection.at_border or detection.is_touching:
                is_inside = distances[row, column] < (detection.length + track.diameter / 2) / 2
                track.missed_count *= not is_inside
                continue
            reach = (
                track.diameter * (0.75 + 0.03 * track.age)
                + 0.25 * np.hypot(*track.velocity) * track.age**0.5
            )
            reach = reach if track.view_count > 1 else max(reach, 2 * track.diameter, spacing / 2)
            ratio = max(detection.diameter / track.diameter, track.diameter / detection.diameter)
            if index not in matches and distances[row, column] < reach and ratio < MAX_SIZE_RATIO:
                matches[index], track.missed_count = track, 0
        return matches

    def _mark_merged(
        self, detections: list[Detection], distances: Sequence[float], indices: Sequence[int]
    ) -> None:
        """Two particles that overlap almost fully have a convex outline."""
        occupants: dict[int, list[Track]] = {}
        for track, distance, index in zip(self.tracks, distances, indices, strict=True):
            if track.view_count > 1 and distance < detections[index].length / 2:
                occupants.setdefault(index, []).append(track)
        for index, tracks in occupants.items():
            if len(tracks) > 1 and detections[index].diameter > MERGED_SIZE_RATIO * min(
                t.diameter for t in tracks
            ):
                detections[index] = detections[index]._replace(is_touching=True)
