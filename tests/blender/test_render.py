import os
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

from blender.config import RenderConfig
from datamodules.shapes import ShapesDataModule
from experiments import RESHIFT_COMMAND
from experiments.cli.main import main
from experiments.speed.baseline.rendering import build_reference_command
from tests.cli import read_usage_error
from tests.helpers import read_csv

pytestmark = pytest.mark.external

SMALL = ["--size=64", "--train=4", "--validation=2", "--test=2"]


def read_images(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.png")}


def compute_silhouette_area(shape, x_degrees, y_degrees):
    """The exact area of a unit shape's shadow, after turning about x and then about y."""
    x, y = np.radians([x_degrees, y_degrees])
    view = np.abs([np.sin(y), np.sin(x) * np.cos(y), np.cos(x) * np.cos(y)])
    return view.sum() if shape == "cube" else np.pi / 4 * view[2] + np.hypot(*view[:2])


def test_images_show_the_shapes_and_angles_of_the_manifest(tmp_path, real_blender, monkeypatch):
    out = tmp_path / "set"
    assert main(["render", f"--out={out}", *SMALL, "--pool=130"]) == 0
    rows = read_csv(out / "manifest.csv")
    assert len(rows) == len(read_images(out)) == 138
    for row in rows:
        assert row["path"].startswith(f"{row['split']}/{row['shape']}/")
        covered = np.asarray(Image.open(out / row["path"])) > 80
        assert covered.shape == (64, 64)
        area = compute_silhouette_area(
            row["shape"], float(row["x_degrees"]), float(row["y_degrees"])
        )
        assert covered.sum() / 32**2 == pytest.approx(area, rel=0.07)
        assert np.argwhere(covered).mean(axis=0) == pytest.approx([31.5, 31.5], abs=0.7)

    monkeypatch.setenv("RESHIFT_CACHE", str(tmp_path / "cache"))
    data = ShapesDataModule(out)
    data.setup()
    true_labels = data.pop_evaluation_labels()
    names = data.splits.images["pool"].names
    assert [data.splits.classes[label] for label in true_labels.pool] == [
        n.split("/")[0] for n in names
    ]
    assert [len(images.names) for images in data.splits.images.values()] == [4, 130, 0, 2, 2]


def test_emission_shading_matches_a_sun_lamp(tmp_path, real_blender):
    options = {"size": 64, "train": 6, "validation": 0, "pool": 6, "test": 0, "shapes": 6}
    typed = [f"--{name}={value}" for name, value in options.items()]
    assert main(["render", f"--out={tmp_path / 'ours'}", *typed, "--light-turn=120"]) == 0
    lit = build_reference_command(RenderConfig(**options, light_turn=120), tmp_path / "lit")
    subprocess.run(lit, check=True, capture_output=True)
    names = read_images(tmp_path / "lit")
    assert len(names) == 12
    for name in names:
        actual, expected = (
            np.asarray(Image.open(tmp_path / size / name).convert("L"), int)
            for size in ("ours", "lit")
        )
        assert np.median(np.abs(actual - expected)[expected > 80]) <= 1


def test_a_killed_render_ends_in_the_same_images(tmp_path, real_blender, capsys):
    options = [*SMALL, "--pool=360", "--samples=4"]
    uninterrupted, resumed = tmp_path / "uninterrupted", tmp_path / "resumed"
    assert main(["render", f"--out={uninterrupted}", *options]) == 0

    process = subprocess.Popen(
        [*RESHIFT_COMMAND, "render", f"--out={resumed}", *options], start_new_session=True
    )
    deadline = time.monotonic() + 300
    while process.poll() is None and len(list(resumed.rglob("*.png"))) <= 125:
        assert time.monotonic() < deadline
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not (resumed / "manifest.csv").exists()
    kept = resumed / "train/cube/000000.png"
    written = kept.stat().st_mtime_ns

    assert main(["render", f"--out={resumed}", *options]) == 0
    assert read_images(resumed) == read_images(uninterrupted)
    assert kept.stat().st_mtime_ns == written
    capsys.readouterr()
    assert "seed was 0, not 1" in read_usage_error(
        main(["render", f"--out={resumed}", *options, "--seed=1"]), capsys
    )


def test_a_named_blender_that_is_missing(tmp_path, capsys):
    status = main(["render", f"--out={tmp_path}", f"--blender={tmp_path / 'nowhere'}"])
    assert "no Blender executable" in read_usage_error(status, capsys)


@pytest.fixture
def bpy_unavailable(tmp_path, monkeypatch):
    """A machine on which bpy cannot be installed, with nothing on its PATH."""
    monkeypatch.setenv("RESHIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("PATH", str(tmp_path))


def test_no_blender_at_all(tmp_path, bpy_unavailable, capsys):
    assert "Blender is missing" in read_usage_error(
        main(["render", f"--out={tmp_path / 'set'}"]), capsys
    )


def test_a_blender_program_is_the_fallback_and_its_crash_is_reported(
    tmp_path, bpy_unavailable, capsys
):
    (tmp_path / "blender").write_text('#!/bin/sh\necho "crashed with $1"\nexit 1\n')
    (tmp_path / "blender").chmod(0o755)
    status = main(["render", f"--out={tmp_path / 'set'}", *SMALL, "--pool=2"])
    assert "crashed with --background" in read_usage_error(status, capsys)


def test_non_empty_directory_is_rejected(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert "is not empty" in read_usage_error(main(["render", f"--out={tmp_path}"]), capsys)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
