import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blender.sprites import create_pose
from experiments.benchmarks.particles import score_particles
from experiments.cli.main import main
from experiments.deploy import predict
from experiments.particles.orientation import convert_to_angles
from experiments.particles.statistics import ClassStatistics
from tests.helpers import read_csv
from tests.particles.test_extraction import create_frames, save_recording


def summarise(shape, rotations, view_count=1):
    statistics = ClassStatistics(shape)
    directions = np.array(
        [create_pose(shape, rotation, 0, 0).get_direction() for rotation in rotations]
    )
    for tilt, azimuth in zip(*convert_to_angles(directions), strict=True):
        statistics.add_particle(20)
        for view in range(view_count):
            statistics.add_view(tilt, azimuth, 1 / view_count, view == 0)
    return statistics.summarise(0.5)


@pytest.mark.parametrize("shape", ["cube", "cylinder"])
def test_uniform_and_preferred_orientations_are_told_apart(shape):
    rng = np.random.default_rng(0)
    for count in (20, 60, 400):
        summary = summarise(shape, Rotation.random(count, rng), view_count=20)
        assert (summary["orientation"], summary["count"]) == ("uniform", count)
    offsets = Rotation.from_rotvec(rng.normal(0, 10, (40, 3)), degrees=True)
    summary = summarise(shape, offsets * Rotation.from_euler("yz", [30, 120], degrees=True))
    assert summary["orientation"] == "preferred" and summary["diameter_percentiles"][
        1
    ] == pytest.approx(10, rel=0.02)
    assert (summary["median_tilt"], summary["mean_azimuth"]) == pytest.approx((30, 120), abs=7)


def replace_predictor(monkeypatch, classes, get_probabilities):
    def predict_crops(paths):
        return [
            SimpleNamespace(
                stranger=False,
                probabilities=dict(zip(classes, get_probabilities(path), strict=True)),
            )
            for path in paths
        ]

    monkeypatch.setattr(
        predict, "Predictor", lambda _: SimpleNamespace(classes=classes, predict=predict_crops)
    )


def test_views_vote_on_a_particles_class(tmp_path, monkeypatch):
    name, out = "=<b>é", tmp_path / "out"
    replace_predictor(
        monkeypatch,
        [name, "other"],
        lambda path: (0, 1) if path.name.startswith("000000") else (0.9, 0.1),
    )
    recording = save_recording(create_frames(), tmp_path, "directory")
    assert main(["particles", str(recording), f"--out={out}", "--run=run"]) == 0
    rows = read_csv(out / "particles.csv")
    assert {(bool(row["flag"]), row["label"], row["tilt"]) for row in rows} == {
        (False, f"'{name}", ""),
        (True, "", ""),
    }
    assert {
        k: v["count"] for k, v in json.loads((out / "summary.json").read_text())["classes"].items()
    } == {name: 4}
    assert "=&lt;b&gt;é" in (out / "report.html").read_text(encoding="utf-8")


def test_a_real_run_labels_the_crops(auto_run, tmp_path):
    recording = save_recording(create_frames()[:2], tmp_path, "directory")
    assert main(["particles", str(recording), f"--out={tmp_path}/out", f"--run={auto_run[1]}"]) == 0
    assert all(
        row["flag"] or 0 < float(row["confidence"]) <= 1
        for row in read_csv(tmp_path / "out/particles.csv")
    )


@pytest.mark.external
def test_orientations_in_a_rendered_recording(tmp_path, real_blender, monkeypatch):
    options = "--frames=6", "--size=400", "--particles=9", "--seed=5", "--light-turn=200"
    assert main(["record", f"--out={tmp_path}/recording", *options]) == 0
    truth = read_csv(tmp_path / "recording/truth.csv")

    def look_up_shape(path):
        row = next(
            row
            for row in read_csv(tmp_path / "out/particles.csv")
            if row["crop"].endswith(path.name)
        )
        nearest = min(
            (t for t in truth if t["frame"] == row["frame"]),
            key=lambda t: sum(abs(float(t[k]) - float(row[k])) for k in "xy"),
        )
        return nearest["shape"] == "cube", nearest["shape"] == "cylinder"

    replace_predictor(monkeypatch, ["cube", "cylinder"], look_up_shape)
    assert (
        main(["particles", f"{tmp_path}/recording/frames", f"--out={tmp_path}/out", "--run=run"])
        == 0
    )
    scores = score_particles(tmp_path / "recording/truth.csv", tmp_path / "out/particles.csv")
    assert scores["detection_f1"] == 1 and scores["median_orientation_error"] < 8
