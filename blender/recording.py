"""Render a recording of falling, tumbling cubes and cylinders, with its ground truth."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from blender.config import SHAPES, RecordingConfig
from blender.render import claim_directory, write_atomic
from blender.runtime import build_scene_command
from blender.sprites import SPRITE_SIZE, SpritePose, create_pose, render_sprites

TRUTH_FILE = "truth.csv"
TRUTH_HEADER = (
    "frame",
    "particle",
    "shape",
    "x",
    "y",
    "is_separate",
    "axis_x",
    "axis_y",
    "axis_z",
    "margin",
)
SEPARATION = 6  # Pixels between a separate particle and the border or any other particle.
TUMBLING_DEGREES = 5  # Per frame, for each axis.


class Appearance(NamedTuple):
    particle: int
    centre: np.ndarray
    unit: float  # The particle's width in pixels.
    pose: SpritePose


def simulate_particles(config: RecordingConfig) -> list[list[Appearance]]:
    """Return the particles in each frame."""
    if config.independent:
        seeds = np.random.default_rng(config.seed).integers(2**31, size=config.frames).tolist()
        stills = (
            replace(config, independent=False, frames=1, speed=0, seed=seed) for seed in seeds
        )
        return [
            [
                a._replace(particle=index * config.particles + a.particle)
                for a in simulate_particles(still)[0]
            ]
            for index, still in enumerate(stills)
        ]
    rng, size = np.random.default_rng(config.seed), config.size
    frames: list[list[Appearance]] = [[] for _ in range(config.frames)]
    column_height = size + config.speed * config.frames
    tilt, azimuth = config.preferred_direction
    preferred = Rotation.from_euler("yz", [tilt, azimuth], degrees=True)
    for particle in range(round(config.particles * column_height / size)):
        start = np.array([rng.uniform(0, size), size - rng.uniform(0, column_height)])
        velocity = config.speed * rng.normal([0, 1], 0.1)
        min_scale = 2 / (1 + config.size_range)
        unit = config.particle_size * rng.uniform(min_scale, 2 - min_scale)
        spin = rng.normal(0, TUMBLING_DEGREES, 3)
        rotation = Rotation.random(None, rng)
        if config.spread is not None:  # The particle then spins only about its own axis.
            offset = Rotation.from_rotvec(rng.normal(0, config.spread, 3), degrees=True)
            rotation, spin = (
                offset * preferred * Rotation.from_euler("z", rng.uniform(0, 7)),
                spin * [0, 0, 1],
            )
        for index, frame in enumerate(frames):
            if (abs((centre := start + index * velocity) - size / 2) < size / 2 + unit).all():
                current = rotation * Rotation.from_rotvec(index * spin, degrees=True)
                pose = create_pose(
                    SHAPES[particle % 2], current, config.light_turn, -config.light_tilt
                )
                frame.append(Appearance(particle, centre, unit, pose))
    return frames


def compose_frame(
    appearances: Sequence[Appearance],
    sprites: Iterator[np.ndarray],
    config: RecordingConfig,
    index: int,
) -> tuple[np.ndarray, list[tuple[object, ...]]]:
    """Return the frame's pixels, and its rows of the ground truth."""
    size, rng = config.size, np.random.default_rng([config.seed, index])
    frame, coverages = np.full((size, size), 0.85 if config.dark else 0.1, np.float32), []
    for (_, centre, unit, _), sprite in zip(appearances, sprites, strict=False):
        scale = 2 * unit / SPRITE_SIZE
        matrix = np.column_stack([scale * np.eye(2), centre - scale * (SPRITE_SIZE - 1) / 2])
        layer = cv2.warpAffine(cv2.GaussianBlur(sprite, (0, 0), 0.4 / scale), matrix, (size, size))
        frame = frame * (1 - layer[..., 1]) + layer[..., 0] * (0.4 if config.dark else 1)
        coverages.append(layer[..., 1] > 0.5)
    rows, occupancy = list[tuple[object, ...]](), np.sum(coverages, axis=0)
    for appearance, mask in zip(appearances, coverages, strict=True):
        if mask.any():
            y, x = mask.nonzero()
            margin = (
                cv2.dilate(mask.astype(np.uint8), np.ones((2 * SEPARATION + 1,) * 2, np.uint8)) > 0
            )
            border_distance = int(min(x.min(), y.min(), size - 1 - x.max(), size - 1 - y.max()))
            is_separate = border_distance >= SEPARATION and occupancy[margin].sum() == len(x)
            values = (
                round(x.mean(), 2),
                round(y.mean(), 2),
                int(is_separate),
                *appearance.pose.get_direction().round(4),
                border_distance,
            )
            rows.append((index, appearance.particle, appearance.pose.shape, *values))
    lamp = np.random.default_rng([config.seed]).uniform(0.2, 0.8, 2)[:, None, None]
    light = (
        1
        - config.vignetting
        * ((np.indices((size, size)) / size - lamp) ** 2).sum(axis=0).clip(0, 0.7)
        / 0.7
    )
    frame = cv2.GaussianBlur(frame * light, (0, 0), config.blur + 1e-3) + rng.normal(
        0, config.noise, frame.shape
    )
    return (255 * frame).round().clip(0, 255).astype(np.uint8), rows


def render_recording(
    root: Path,
    config: RecordingConfig,
    cache: Path,
    log_message: Callable[[str], None],
    executable: str | None = None,
) -> None:
    """The ground truth is written last, and marks the recording as complete."""
    with claim_directory(root, asdict(config)) as write_metadata:
        if (root / TRUTH_FILE).exists():
            return
        command, frames = (
            build_scene_command(executable, cache, log_message),
            simulate_particles(config),
        )
        write_metadata()
        sprites = render_sprites(
            [appearance.pose for frame in frames for appearance in frame], command
        )
        csv.writer(truth := io.StringIO()).writerow(TRUTH_HEADER)
        for index, appearances in enumerate(frames):
            pixels, rows = compose_frame(appearances, sprites, config, index)
            write_atomic(root, f"frames/{index:06d}.png", cv2.imencode(".png", pixels)[1].tobytes())
            csv.writer(truth).writerows(rows)
        write_atomic(root, TRUTH_FILE, truth.getvalue().encode())
