"""Files written by the release that defines format 1: see tests/fixtures/write_format1.py."""

import json
from pathlib import Path

import pytest
import torch

import tests.fixtures.micro_backbone  # noqa: F401
from datamodules import ShapesDataModule
from experiments.cli.main import main
from experiments.deploy.predict import predict
from tests.cli import (
    extract_fixture,
    load_checkpoint,
    read_result,
    read_stored_arguments,
    record_steps,
)
from tests.helpers import read_csv

METHODS = ("auto", "peerreview", "muvo", "source-only")


@pytest.fixture(autouse=True)
def extract_archive(tmp_path, monkeypatch):
    extract_fixture("format1", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("method", METHODS)
def test_finished_run_predicts_as_in_the_release(method):
    expected_rows = json.loads(Path(method, "predictions.json").read_text())
    predictions = predict(f"{method}/finished", "data/target", "32")
    for actual, expected in zip(predictions, expected_rows, strict=True):
        assert actual.probabilities == pytest.approx(expected["probabilities"], abs=2e-3)
        assert actual.confidence == pytest.approx(expected["confidence"], abs=2e-3)
        assert (actual.path, actual.stranger) == (expected["path"], expected["stranger"])


@pytest.mark.parametrize("method", METHODS)
def test_interrupted_run_resumes_as_in_the_release(method):
    run = Path(method, "interrupted")
    stored_rows, expected_rows = (
        read_csv(path / "metrics.csv") for path in (run, run.with_name("finished"))
    )
    steps = record_steps(read_stored_arguments(method, run))
    rows, count = read_csv(run / "metrics.csv"), len(stored_rows)
    assert steps == list(range(int(stored_rows[-1]["step"]), int(rows[-1]["step"])))
    assert [{k: row[k] for k in stored_rows[0]} for row in rows[:count]] == stored_rows
    if method == "auto":  # It continues from the stored labels, but with today's reviewers.
        expected_rows = []
    # Two more rows depend on the weights, optimiser, banks and pseudo-labels. Later ones would
    # also amplify the rounding differences between CPUs.
    for pair in list(zip(rows, expected_rows, strict=False))[count : count + 2]:
        actual, expected = (
            {k: float(v) for k, v in row.items() if v and "train/" in k} for row in pair
        )
        assert actual == pytest.approx(expected, abs=5e-3)
    assert len(read_result(run).get("rounds", [])) == len(
        read_result(run.with_name("finished")).get("rounds", [])
    )


@pytest.mark.parametrize("method", METHODS)
def test_final_checkpoint_reproduces_the_outputs_without_training(method):
    run = Path(method, "finished")
    expected, expected_rows = read_result(run), read_csv(run / "labels.csv")
    (run / "result.json").unlink()
    assert record_steps([*read_stored_arguments(method, run), "--report=true"]) == []
    actual = read_result(run)
    for key in ("test", "test_confusion", "rounds", "stopped_because", "images"):
        assert actual.get(key) == expected.get(key), key
    assert expected["preprocessing"].items() <= actual["preprocessing"].items()
    assert [row["label"] for row in read_csv(run / "labels.csv")] == [
        r["label"] for r in expected_rows
    ]


def test_finished_runs_can_be_compared_and_reviewed():
    assert main(["report", *(f"{method}/finished" for method in METHODS)]) == 0
    assert len(Path("report/results.md").read_text().splitlines()) == 4 + len(METHODS)
    assert main([*read_stored_arguments("muvo", "joined"), "--reviewed=auto/finished"]) == 0


def test_run_that_ablated_a_removed_reviewer_opens():
    file = Path("auto/finished/config.yaml")
    assert "without: nothing" in file.read_text()
    file.write_text(file.read_text().replace("without: nothing", "without: classifier"))
    assert len(list(predict("auto/finished", "data/target", "32"))) > 0


def test_rendered_set_loads_and_needs_no_rendering(capsys):
    data = ShapesDataModule("rendered")
    data.setup()
    assert [len(images.names) for images in data.splits.images.values()] == [4, 4, 0, 2, 2]
    counts = ["--train=4", "--validation=2", "--pool=4", "--test=2"]
    assert main(["render", "--out=rendered", "--size=16", *counts]) == 0
    assert "Rendered 0 images" in capsys.readouterr().out


def test_unmatched_checkpoint_state_is_an_error():
    run = Path("auto/interrupted")
    assert main(read_stored_arguments("auto", run)) == 0
    (run / "result.json").unlink()
    checkpoint = load_checkpoint(run)
    checkpoint["callbacks"]["Renamed"] = checkpoint["callbacks"].pop("SelfTrainingCallback")
    torch.save(checkpoint, run / "checkpoints/last.ckpt")
    with pytest.raises(RuntimeError, match=r"needs a migration.*Renamed"):
        main(read_stored_arguments("auto", run))
