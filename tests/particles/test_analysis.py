import json
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blender.sprites import create_pose
from experiments.benchmarks.particles import score_particles
from experiments.cli.main import main
from experiments.particles import command, statistics
from experiments.particles.orientation import convert_to_angles
from tests.helpers import read_csv
from tests.particles.test_extraction import create_frames, save_recording


def summarise(shape, rotations):
    poses = [create_pose(shape, rotation, 0, 0) for rotation in rotations]
    angles = convert_to_angles(np.array([pose.get_direction() for pose in poses]))
    return statistics.summarise_orientation(shape, *angles)


@pytest.mark.parametrize("shape", ["cube", "cylinder"])
def test_uniform_and_preferred_orientations_are_told_apart(shape):
    rng = np.random.default_rng(0)
    for count in (20, 60, 400):
        summary = summarise(shape, Rotation.random(count, rng))
        assert summary.orientation == "uniform" and summary.orientation_p_value > 0.01
    offsets = Rotation.from_rotvec(rng.normal(0, 10, (40, 3)), degrees=True)
    summary = summarise(shape, offsets * Rotation.from_euler("yz", [30, 120], degrees=True))
    assert summary.orientation == "preferred" and summary.orientation_p_value < 1e-6
    assert (summary.median_tilt, summary.mean_azimuth) == pytest.approx((30, 120), abs=7)
    assert summary.mean_azimuth_interval == pytest.approx((114, 126), abs=8)


def test_intervals_cover_the_true_values():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(300):
        count = rng.poisson(30)
        estimates = (
            (statistics.estimate_median(rng.exponential(size=25), 25), np.log(2)),
            (statistics.estimate_fraction(rng.binomial(40, 0.2) / 40, 40), 0.2),
            (statistics.estimate_rate(count / 10, count), 3),
        )
        is_covered.append([e.interval[0] <= true <= e.interval[1] for e, true in estimates])
    assert all(0.93 <= rate <= 0.995 for rate in np.mean(is_covered, axis=0))
    assert statistics.estimate_median(np.arange(5.0), 5).interval is None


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
        command, "Predictor", lambda _: SimpleNamespace(classes=classes, predict=predict_crops)
    )


def test_views_vote_on_a_particles_class(tmp_path, monkeypatch):
    name, out = "=<b>é", tmp_path / "out"
    replace_predictor(
        monkeypatch,
        [name, "other"],
        lambda path: (0, 1) if path.name.startswith("000000") else (0.9, 0.1),
    )
    recording = save_recording(create_frames(), tmp_path, "directory")
    assert main(["particles", str(recording), f"--out={out}", f"--run={__file__}"]) == 0
    rows = read_csv(out / "particles.csv")
    assert {(bool(row["flag"]), row["label"], row["tilt"]) for row in rows} == {
        (False, f"'{name}", ""),
        (True, "", ""),
    }
    assert {
        k: v["count"] for k, v in json.loads((out / "summary.json").read_text())["classes"].items()
    } == {name: 4}
    assert "=&lt;b&gt;é" in (out / "report.html").read_text(encoding="utf-8")
    assert ElementTree.parse(out / "distributions.svg").getroot().tag.endswith("svg")
    assert [row["label"] for row in read_csv(out / "tracks.csv")] == [f"'{name}"] * 4


def test_independent_frames_are_not_linked_and_do_not_vote(tmp_path, monkeypatch):
    rng, frames = np.random.default_rng(0), np.full((30, 160, 160), 30, np.uint8)
    for frame in frames:
        for cell in rng.permutation(25)[:8]:
            centre = 20 + 28 * np.array(divmod(cell, 5)) + rng.integers(-6, 7, 2)
            cv2.circle(frame, centre.tolist(), 5, 200, cv2.FILLED)
    replace_predictor(monkeypatch, ["a", "b"], lambda p: (1, 0) if int(p.name[:6]) % 2 else (0, 1))
    recording, out = save_recording(frames, tmp_path, "directory"), tmp_path / "out"
    assert main(["particles", str(recording), f"--out={out}", f"--run={__file__}"]) == 0
    summary, rows = json.loads((out / "summary.json").read_text()), read_csv(out / "particles.csv")
    assert [warning["code"] for warning in summary["warnings"]] == ["tracking_failed"]
    assert summary["particle_count"] == 240 and summary["tracking"]["link_score"] < 0.3
    assert all(row["label"] == "ba"[int(row["frame"]) % 2] and not row["speed"] for row in rows)
    assert summary["classes"]["a"]["count_per_frame"]["value"] == 4
    assert "Tracking failed" in (out / "report.html").read_text(encoding="utf-8")


def test_a_real_run_labels_the_crops(auto_run, tmp_path, skip_report):
    recording = save_recording(create_frames()[:2], tmp_path, "directory")
    assert main(["particles", str(recording), f"--out={tmp_path}/out", f"--run={auto_run[1]}"]) == 0
    assert all(
        row["flag"] or 0 < float(row["confidence"]) <= 1
        for row in read_csv(tmp_path / "out/particles.csv")
    )


@pytest.mark.external
def test_orientations_in_a_rendered_recording(tmp_path, real_blender, monkeypatch):
    options = "--frames=8", "--size=400", "--particles=18", "--size-range=3", "--light-turn=200"
    assert main(["record", f"--out={tmp_path}/recording", "--particle-size=26", *options]) == 0
    truth = read_csv(tmp_path / "recording/truth.csv")
    arguments = ["particles", f"{tmp_path}/recording/frames", f"--out={tmp_path}/out"]
    assert main(arguments) == 0
    rows = {row["crop"]: row for row in read_csv(tmp_path / "out/particles.csv")}

    def look_up_shape(path):
        row = rows[f"crops/{path.name}"]
        nearest = min(
            (t for t in truth if t["frame"] == row["frame"]),
            key=lambda t: sum(abs(float(t[k]) - float(row[k])) for k in "xy"),
        )
        return nearest["shape"] == "cube", nearest["shape"] == "cylinder"

    replace_predictor(monkeypatch, ["cube", "cylinder"], look_up_shape)
    assert main([*arguments, f"--run={__file__}"]) == 0
    scores = score_particles(tmp_path / "recording/truth.csv", tmp_path / "out/particles.csv")
    assert scores["detection_f1"] == 1 and scores["median_orientation_error"] < 8
    assert scores["touching_fraction"] > 0.15
    assert scores["particle_count"] == pytest.approx(scores["true_particle_count"], abs=2)
