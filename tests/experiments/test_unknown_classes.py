import numpy as np
import pytest

import reshift
from experiments.cli.main import main
from experiments.methods.evidence import EvidenceCollector
from peerreview.ensemble.open_set import detect_unknown_images
from tests.cli import TINY_AUTO, have_equal_weights, read_result, run_adapt
from tests.experiments.test_distill import build_arguments
from tests.helpers import read_csv, save_image


def add_images(dataset, name, colour, splits=("target",)):
    rng = np.random.default_rng(colour)
    for split in splits:
        for index in range(20):
            save_image(dataset / split / name / f"{index}.png", rng.normal(colour, 9, (32, 32, 3)))


def test_labels_add_a_class_and_unknown(dataset, tmp_path):
    add_images(dataset, "yellow", (220, 220, 30))
    add_images(dataset, "unknown", (230, 230, 230), ("target", "test"))
    rows = [
        f"{name}/{index}.png,{name.title()}\n"
        for name in ("yellow", "unknown")
        for index in range(3)
    ]
    rows += [
        f"{name}/{name}{index}.png,{name}\n"
        for name in ("red", "green", "blue")
        for index in range(3)
    ]
    (tmp_path / "few.csv").write_text("path,label\n" + "".join(rows))
    run = tmp_path / "run"
    assert (
        run_adapt(dataset, run, f"--labels={tmp_path}/few.csv", "--report=true", method=TINY_AUTO)
        == 0
    )
    result, labels = read_result(run), read_csv(run / "labels.csv")
    assert result["classes"] == ["blue", "green", "red", "Yellow", "unknown"]
    assert np.mean([row["path"].startswith(row["label"].lower()) for row in labels]) > 0.9
    assert result["test"]["accuracy"] > 0.9
    assert "new_classes" in [warning["code"] for warning in result["warnings"]]


def test_detected_images_are_flagged_by_the_run_and_by_predict(dataset, tmp_path, monkeypatch):
    """The detection itself needs a text tower, so the images' brightness stands in for it."""
    add_images(dataset, "unknown", (230, 230, 230), ("target", "test"))
    monkeypatch.setattr(
        EvidenceCollector,
        "_detect_unknown",
        lambda self, _: (
            (self.data.pixels[self.indices].float().mean((1, 2, 3)) > 200).float().numpy()
        ),
    )
    run, blind_run = tmp_path / "run", tmp_path / "blind"
    assert run_adapt(dataset, run, "--report=true", method=TINY_AUTO) == 0
    rows = read_csv(run / "labels.csv")
    assert [bool(row["flag"]) for row in rows] == [
        row["path"].startswith("unknown") for row in rows
    ]
    assert {row["status"] for row in rows if row["flag"]} == {"predicted"}
    assert all(p.stranger for p in reshift.Predictor(run).predict(dataset / "test/unknown"))
    assert read_result(run)["test"]["accuracy"] > 0.9
    assert main(build_arguments(run, tmp_path / "small")) == 0
    flagged = [p.stranger for p in reshift.Predictor(tmp_path / "small").predict(dataset / "test")]
    assert all(flagged[-20:]) and sum(flagged) < 23
    (dataset / "test/unknown").rename(dataset / "test/red/more")
    assert run_adapt(dataset, blind_run, method=TINY_AUTO) == 0
    assert have_equal_weights(run, blind_run)


@pytest.mark.parametrize(
    ("unknown_count", "name_strength", "is_found"),
    [(300, 1, True), (30, 1, True), (0, 1, False), (300, 0, False)],
)
def test_detection_needs_a_second_mode_and_meaningful_names(unknown_count, name_strength, is_found):
    rng, labels = np.random.default_rng(0), np.arange(200) % 5
    target_labels = np.concatenate([labels, 5 + np.arange(unknown_count) % 3])
    source, target = (
        name_strength * np.eye(8, 5)[y] + rng.normal(0, 0.15, (len(y), 5))
        for y in (labels, target_labels)
    )
    vectors = np.eye(8)[target_labels] + rng.normal(0, 0.1, (len(target), 8))
    unknown = detect_unknown_images(source, labels, target, vectors)
    assert (unknown is not None) == is_found
    assert unknown is None or ((unknown > 0.5) == (target_labels >= 5)).all()
