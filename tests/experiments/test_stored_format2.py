"""Files written by the release that defines format 2: see tests/fixtures/write_format2.py."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
import torch

import tests.fixtures.micro_backbone  # noqa: F401
from experiments.cli.main import main
from experiments.deploy.predict import predict
from tests.cli import (
    extract_fixture,
    read_result,
    read_stored_arguments,
    read_usage_error,
    record_steps,
)
from tests.helpers import read_csv

RUNS = ("auto", "fine-tuned", "peerreview", "muvo")
MOVED_INPUTS = ["--source=data/source", "--target=data/target", "--labels=data/labels.csv"]


@pytest.fixture(autouse=True)
def extract_archive(tmp_path, monkeypatch):
    extract_fixture("format2", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "model", ["auto/model.onnx", *(f"{name}/finished" for name in (*RUNS, "student"))]
)
def test_model_predicts_as_in_the_release(model):
    expected_rows = json.loads(Path(model).with_name("predictions.json").read_text())
    for actual, expected in zip(predict(model, "data/target", "32"), expected_rows, strict=True):
        assert actual.probabilities == pytest.approx(expected["probabilities"], abs=2e-3)
        assert actual.confidence == pytest.approx(expected["confidence"], abs=2e-3)
        assert (actual.path, actual.stranger) == (expected["path"], expected["stranger"])


@pytest.mark.parametrize("name", RUNS)
def test_interrupted_run_finishes_and_a_finished_one_is_left_alone(name):
    interrupted, finished = Path(name, "interrupted"), Path(name, "finished")
    assert record_steps(read_stored_arguments(name, finished)) == []
    steps = record_steps(read_stored_arguments(name, interrupted))
    assert steps[0] > 0 or read_result(finished)["method"] == "auto"  # Its recipe has changed.
    actual, expected = (read_csv(run / "labels.csv") for run in (interrupted, finished))
    assert sum(a["label"] == e["label"] for a, e in zip(actual, expected, strict=True)) >= 20


def test_export_replaces_the_stored_image_features():
    def list_shapes(file):
        return [sorted(tensor.dims) for tensor in onnx.load(file).graph.initializer]

    pool_features = torch.load("auto/finished/model.pt")["ood_detector"]["pool"]
    assert main(["export", "auto/finished", "--out=new.onnx"]) == 0
    assert sorted(pool_features.shape) in list_shapes("auto/model.onnx")
    assert sorted(pool_features.shape) not in list_shapes("new.onnx")
    pairs = zip(
        predict("new.onnx", "data/target"), predict("auto/model.onnx", "data/target"), strict=True
    )
    assert all(new.label == old.label for new, old in pairs)


def test_audit_keeps_its_result():
    run = Path("auto/finished")
    expected, rows = json.loads((run / "audit.json").read_text()), read_csv(run / "certified.csv")
    assert main(["audit", str(run), *MOVED_INPUTS]) == 0
    actual = json.loads((run / "audit.json").read_text())
    for key in ("sample_count", "min_precision", "accuracy", "certified_count"):
        assert actual[key] == expected[key], key
    assert read_csv(run / "certified.csv") == rows != []


def test_replaced_images_are_noticed_without_stored_digests(capsys):
    shutil.copy("data/source/red/0.png", "data/target/blue/3.png")
    status = main(["audit", "auto/finished", *MOVED_INPUTS])
    assert "have changed since" in read_usage_error(status, capsys)


def test_particle_analysis_can_be_repeated():
    expected, marker = (
        read_csv(Path("particles/particles.csv")),
        Path("particles", "recording.json"),
    )
    moved = json.loads(marker.read_text()) | {"recording": str(Path("data/frames").resolve())}
    marker.write_text(json.dumps(moved))
    assert main(["particles", "data/frames", "--out=particles", "--run=auto/model.onnx"]) == 0
    actual = read_csv(Path("particles/particles.csv"))
    assert [row["particle"] for row in actual] == [row["particle"] for row in expected]
