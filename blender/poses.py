"""Per-image rendering parameters, as a pure function of the config."""

from typing import NamedTuple

import numpy as np

from blender.config import SHAPES, RenderConfig


class Pose(NamedTuple):
    path: str
    split: str
    shape: str
    x_degrees: float
    y_degrees: float
    z_degrees: float
    scale: float
    aspect: float  # Length along the object's own z, over its width.
    light_degrees: float
    blur: float
    noise: float


def sample_poses(config: RenderConfig) -> list[Pose]:
    """Sample uniform, independent poses. Shapes alternate, so each split is balanced."""
    source = (config.source_angles, 0.0, 0.0, 0.0)
    target = (config.target_angles, config.light_turn, config.blur, config.noise)
    splits = {"train": source, "validation": source, "pool": target, "test": target}
    poses = []
    for stream, (split, (angle_range, light, blur, noise)) in enumerate(splits.items()):
        # One random stream per split, so a split does not depend on the other splits' sizes.
        rng, count = np.random.default_rng([config.seed, stream]), getattr(config, split)
        low, high = sorted(angle_range)
        columns = (
            *rng.uniform(low, high, (count, 2)).T,
            rng.uniform(low, high, count) if config.axes == 3 else np.zeros(count),
            rng.uniform(config.least_scale, 1, count),
            config.stretch ** rng.uniform(-1, 1, count),
            np.full(count, light),
            rng.uniform(0, blur, count),
            rng.uniform(0, noise, count),
        )
        for index, values in enumerate(np.stack(columns, axis=1).tolist()):
            shape = SHAPES[index % config.shapes]
            poses.append(Pose(f"{split}/{shape}/{index:06d}.png", split, shape, *values))
    return poses
