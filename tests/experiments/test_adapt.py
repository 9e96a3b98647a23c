import shutil

import pytest
import timm
import torch

from experiments.cli.main import main
from tests.cli import have_equal_weights, load_checkpoint, read_result, read_usage_error, run_adapt
from tests.helpers import read_csv


def test_run_directory_contents(peer_review_run):
    data, run = peer_review_run
    rows, result = read_csv(run / "labels.csv"), read_result(run)
    assert list(rows[0]) == ["path", "label", "confidence", "status", "flag"]
    assert [row["path"] for row in rows] == sorted(
        path.relative_to(data / "target").as_posix() for path in data.glob("target/*/*")
    )
    assert sum(row["path"].startswith(row["label"]) for row in rows) >= 42
    accepted = sum(record["review"].get("accepted", 0) for record in result["rounds"])
    kept = sum(row["status"] == "accepted" for row in rows)
    assert 0 < kept <= accepted <= kept + result["strangers"] < 60

    assert (result["format"], result["method"]) == (1, "peerreview")
    assert result["classes"] == ["blue", "green", "red"]
    assert result["test"]["accuracy"] == result["rounds"][-1]["test"]["accuracy"] > 0.7
    assert result["test"]["source_only_accuracy"] == result["rounds"][0]["test"]["accuracy"]
    curves = read_csv(run / "metrics.csv")
    steps = [int(row["step"]) for row in curves]
    assert steps == sorted(set(steps))
    assert [int(row["step"]) for row in curves if row["round"]] == [30, 60, 90]
    assert float(curves[-1]["test/accuracy"]) == result["test"]["accuracy"]
    (offline,) = run.glob("wandb/offline-run-*/*.wandb")
    assert b"review/accepted" in offline.read_bytes()
    figures = {"accepted.png", "scores.png", "map-round-00.png", "map-round-01.png"}
    assert {path.name for path in (run / "figures").iterdir()} == figures


def test_finished_run_is_unmodified_and_changed_inputs_are_rejected(
    peer_review_run, dataset, capsys
):
    data, run = peer_review_run

    def get_modification_times():
        return {p: p.stat().st_mtime_ns for p in run.rglob("*.*") if p.name != ".lock"}

    before = get_modification_times()
    assert run_adapt(data, run) == run_adapt(dataset, run) == 0  # The data may move.
    assert "before adaptation" in capsys.readouterr().out
    assert "--seed was 0, not 1" in read_usage_error(run_adapt(data, run, "--seed=1"), capsys)
    (dataset / "target/red/red0.png").unlink()
    assert "contents of --target changed" in read_usage_error(run_adapt(dataset, run), capsys)
    assert get_modification_times() == before


def test_config_yaml_reproduces_the_weights_for_the_same_seed_only(peer_review_run, tmp_path):
    _, run = peer_review_run
    again = ["adapt", f"--config={run / 'config.yaml'}", "--wandb=disabled", "--report=false"]
    assert main([*again, f"--out={tmp_path / 'same'}"]) == 0
    assert main([*again, f"--out={tmp_path / 'other'}", "--seed=1"]) == 0
    assert have_equal_weights(run, tmp_path / "same")
    assert not have_equal_weights(run, tmp_path / "other")


def test_zero_rounds_equals_the_first_round(peer_review_run, tmp_path):
    data, run = peer_review_run
    assert run_adapt(data, tmp_path, "--rounds=0") == 0
    assert read_result(tmp_path)["rounds"][0]["test"] == read_result(run)["rounds"][0]["test"]
    assert {row["status"] for row in read_csv(tmp_path / "labels.csv")} == {"predicted"}


def test_user_labels_are_kept_and_trained_on(peer_review_run, tmp_path):
    data, run = peer_review_run
    (tmp_path / "few.csv").write_text("path,label\nred/red3.png,blue\n")
    (tmp_path / "few/Blue").mkdir(parents=True)
    shutil.copy(data / "target/red/red3.png", tmp_path / "few/Blue/copy.png")
    for labels, out in (("few.csv", "by-csv"), ("few", "by-directory")):
        assert run_adapt(data, tmp_path / out, "--labels", tmp_path / labels) == 0
        given = [row for row in read_csv(tmp_path / out / "labels.csv") if row["status"] == "given"]
        assert [(row["path"], row["label"]) for row in given] == [("red/red3.png", "blue")]
    assert have_equal_weights(tmp_path / "by-csv", tmp_path / "by-directory")
    assert not have_equal_weights(tmp_path / "by-csv", run)


def test_local_weights_are_loaded_and_their_features_can_be_reviewed(dataset, tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    torch.save(weights, tmp_path / "weights.pth")
    options = ["--weights", tmp_path / "weights.pth", "--training.learning-rate=1e-12"]
    options += ["--review.view=features", "--review.confidence=0", "--rounds=1", "--steps=2"]
    assert run_adapt(dataset, tmp_path / "run", *options) == 0
    trained = load_checkpoint(tmp_path / "run")["state_dict"]["backbone.backbone.conv1.0.weight"]
    assert trained.numpy() == pytest.approx(weights["conv1.0.weight"].numpy(), abs=1e-6)
    assert read_result(tmp_path / "run")["rounds"][0]["review"]["tries"] >= 1


def test_class_names_are_escaped(dataset, tmp_path, capsys):
    for directory_name in ("source", "test"):
        (dataset / directory_name / "red").rename(dataset / directory_name / "=1+$\\x$[b]")
    assert run_adapt(dataset, tmp_path / "[red]", "--rounds=1", "--report=true") == 0
    assert "[red]" in capsys.readouterr().out
    assert "'=1+$\\x$[b]" in {row["label"] for row in read_csv(tmp_path / "[red]/labels.csv")}
