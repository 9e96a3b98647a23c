from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blender.config import PRESETS, RenderConfig
from blender.poses import sample_poses
from blender.render import apply_blur_and_noise
from tests.helpers import HYPOTHESIS_SETTINGS


def test_defaults_are_the_papers_table():
    poses = sample_poses(RenderConfig())
    sizes = {"train": 3200, "validation": 800, "pool": 10_000, "test": 10_000}
    assert Counter((p.split, p.shape) for p in poses) == {
        (split, shape): size // 2 for split, size in sizes.items() for shape in ("cube", "cylinder")
    }
    for split, limit in (("train", 15), ("validation", 15), ("pool", 360), ("test", 360)):
        angles = [a for p in poses if p.split == split for a in (p.x_degrees, p.y_degrees)]
        assert 0 <= min(angles) < 0.02 * limit
        assert 0.98 * limit < max(angles) <= limit
    assert len({(p.x_degrees, p.y_degrees) for p in poses}) == len(poses)


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 1000), st.integers(0, 20))
def test_a_split_depends_on_the_seed_and_not_on_other_counts(seed, train):
    def get_pool_poses(**changes):
        config = RenderConfig(validation=0, pool=5, test=0, **changes)
        return [pose for pose in sample_poses(config) if pose.split == "pool"]

    expected = get_pool_poses(seed=seed, train=1)
    assert get_pool_poses(seed=seed, train=train) == expected
    assert get_pool_poses(seed=seed + 1, train=1) != expected


def test_only_the_particles_target_has_the_other_light_and_camera():
    poses = sample_poses(RenderConfig(**PRESETS["particles"]))
    source, target = ([p for p in poses if p.split == split] for split in ("train", "pool"))
    assert set(Counter(p.shape for p in target).values()) == {700}
    assert {(p.light_degrees, p.blur, p.noise) for p in source} == {(0, 0, 0)}
    assert max(p.z_degrees for p in source) <= 60 < 350 < max(p.z_degrees for p in target)
    assert 1 / 1.4 <= min(p.aspect for p in target) < 0.75 < 1.35 < max(p.aspect for p in target)

    grey, noisiest = Image.new("L", (64, 64), 128), max(target, key=lambda pose: pose.noise)
    assert apply_blur_and_noise(grey, source[0], 0).tobytes() == grey.tobytes()
    assert np.std(apply_blur_and_noise(grey, noisiest, 0)) == pytest.approx(255 * 0.04, rel=0.05)
