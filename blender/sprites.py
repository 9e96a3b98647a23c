"""Single objects with a known rotation, rendered with a coverage mask for compositing."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from blender.atlas import group_into_atlases, render_atlases
from blender.config import RenderConfig

SPRITE_SIZE = 96  # Two units.
MIN_OBJECT_LEVEL = 45  # Half of the ambient term's grey level.


class SpritePose(NamedTuple):
    shape: str
    x_degrees: float
    y_degrees: float
    z_degrees: float
    light_degrees: float
    light_tilt_degrees: float
    aspect: float = 1.0
    scale: float = 1.0

    def get_direction(self) -> np.ndarray:
        """Return a cylinder's axis, or a cube's face normal nearest the camera.

        x is right, y is up, and z, toward the camera, is positive.
        """
        axes = Rotation.from_euler("xyz", self[1:4], degrees=True).as_matrix().T
        direction = axes[np.abs(axes[:, 2]).argmax() if self.shape == "cube" else 2]
        return direction * np.copysign(1, direction[2])


def create_pose(shape: str, rotation: Rotation, *settings: float) -> SpritePose:
    return SpritePose(shape, *rotation.as_euler("xyz", degrees=True).tolist(), *settings)


def render_sprites(poses: Sequence[SpritePose], command: list[str]) -> Iterator[np.ndarray]:
    """Yield float32 (size, size, 2): brightness and coverage, both from 0 to 1."""
    config, untyped_poses = RenderConfig(size=SPRITE_SIZE, samples=4), list[Any](poses)
    with closing(
        render_atlases(group_into_atlases(untyped_poses, config), config, command)
    ) as images:
        for _, image in images:
            pixels = np.asarray(image)
            is_covered = pixels > MIN_OBJECT_LEVEL
            yield np.stack([pixels / 255 * is_covered, is_covered], axis=2, dtype=np.float32)
