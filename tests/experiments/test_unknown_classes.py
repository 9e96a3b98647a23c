import numpy as np
import pytest
from scipy.spatial.distance import cdist

import reshift
from experiments.benchmarks.robustness.perturbations import create_unknown_classes
from experiments.cli.main import main
from peerreview.recipe import Recipe
from peerreview.transduction import pipeline
from peerreview.transduction.pipeline import adapt_without_labels
from tests.cli import TINY_AUTO, have_equal_weights, read_result, run_adapt
from tests.experiments.test_distill import build_arguments
from tests.helpers import read_csv, save_image
from tests.peerreview.features import build_case, create_task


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
        run_adapt(
            dataset,
            run,
            f"--labels={tmp_path}/few.csv",
            "--report=true",
            "--allow-new-classes=true",
            method=TINY_AUTO,
        )
        == 0
    )
    result, labels = read_result(run), read_csv(run / "labels.csv")
    assert result["classes"] == ["blue", "green", "red", "Yellow", "unknown"]
    assert np.mean([row["path"].startswith(row["label"].lower()) for row in labels]) > 0.9
    assert result["test"]["accuracy"] > 0.9
    assert "new_classes" in [warning["code"] for warning in result["warnings"]]


def test_detected_images_are_flagged_by_the_run_and_by_predict(dataset, tmp_path, monkeypatch):
    """The detection needs a text tower, so the pool's most distant cluster stands in for it."""
    add_images(dataset, "unknown", (230, 230, 230), ("target", "test"))

    def detect_distant_images(evidence, *_):
        distances = cdist(evidence.target, evidence.source).min(axis=1)
        spread = np.linalg.norm(evidence.target - evidence.target[distances.argmax()], axis=1)
        return (spread < spread.max() / 4).astype("f")

    monkeypatch.setattr(pipeline, "detect_unknown_images", detect_distant_images)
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
    ("known_count", "name_noise", "is_found"), [(6, 0.2, True), (9, 0.2, False), (6, None, False)]
)
def test_detection_needs_a_second_mode_and_meaningful_names(known_count, name_noise, is_found):
    task = create_task(class_count=9, name_noise=name_noise)
    if known_count < 9:
        task = create_unknown_classes(task, np.random.default_rng(0))
    unknown = adapt_without_labels(build_case(task).evidence, Recipe()).unknown
    assert ((unknown > 0.5) == (is_found & (task.true_labels == known_count))).mean() > 0.98
