import shutil

import numpy as np
import pytest
import timm
import torch

from experiments.config.backbones import parse_backbones
from experiments.deploy.predict import predict
from experiments.models.encoders import FrozenEncoder
from peerreview.recipe import Recipe
from tests.cli import TINY_AUTO, have_equal_weights, read_result, run_adapt
from tests.helpers import read_csv, save_image, scramble_hidden_labels


def run_auto(data, out, *extra):
    assert run_adapt(data, out, *extra, method=TINY_AUTO) == 0
    return read_result(out)


def test_labels_are_accurate_and_the_result_is_complete(auto_run):
    rows, result = read_csv(auto_run[1] / "labels.csv"), read_result(auto_run[1])
    assert result["method"] == "auto"
    assert sum(row["path"].startswith(row["label"]) for row in rows) >= 54
    assert result["labels"]["accepted"] >= 30
    assert result["recipe"] == Recipe().digest
    assert result["first_to_label"] == [
        r["path"] for r in read_csv(auto_run[1] / "to_label.csv")[:10]
    ]
    low, high = result["estimated_accuracy_range"]
    assert low <= result["estimated_accuracy"] <= high


def test_hidden_labels_change_no_weight(auto_run, dataset, tmp_path):
    scramble_hidden_labels(dataset)
    assert run_auto(dataset, tmp_path / "run")["test"]["accuracy"] < 0.6
    assert have_equal_weights(auto_run[1], tmp_path / "run")


def test_features_are_cached_by_content_and_weights(auto_run, dataset, tmp_path, monkeypatch):
    batch_sizes, forward = [], FrozenEncoder.forward

    def count_images(self, images):
        batch_sizes.append(len(images.unique(dim=0)))
        return forward(self, images)

    monkeypatch.setattr(FrozenEncoder, "forward", count_images)
    run_auto(dataset, tmp_path / "same", "--rounds=0")
    assert batch_sizes == []
    save_image(dataset / "target/red/red0.png", np.full((32, 32, 3), 99))
    run_auto(dataset, tmp_path / "changed", "--rounds=0")
    assert batch_sizes == [1, 1]
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "own.pth")
    run_auto(dataset, tmp_path / "own", "--backbone=test_resnet", "--weights", tmp_path / "own.pth")
    assert sum(batch_sizes[2:]) == 24 + 60 + 21


def test_filled_to_label_csv_is_accepted_and_its_labels_are_preserved(auto_run, tmp_path):
    data, run = auto_run
    header, *rows = (run / "to_label.csv").read_text().splitlines()
    assert len(set(rows)) == 60 - read_result(run).get("duplicates", 0)
    filled = [row.replace(",,", f",{row.split('/')[0]},", 1) for row in rows[:4]]
    (tmp_path / "filled.csv").write_text("\n".join([header, *filled, *rows[4:]]))
    result = run_auto(data, tmp_path / "run", "--labels", tmp_path / "filled.csv")
    assert result["labels"]["given"] == 4
    carried = [row["path"] for row in read_csv(tmp_path / "run/to_label.csv") if row["label"]]
    assert sorted(carried) == sorted(row.split(",")[0] for row in filled)


def test_a_fully_labelled_pool_needs_no_prediction(dataset, tmp_path):
    result = run_auto(dataset, tmp_path / "run", "--labels", dataset / "target")
    assert result["labels"] == {"given": 60, "accepted": 0, "predicted": 0}


@pytest.mark.parametrize("copies", [1, 2, 30])
def test_pool_of_identical_images(dataset, tmp_path, copies):
    contents = (dataset / "source/red/red0.png").read_bytes()
    shutil.rmtree(dataset / "target")
    (dataset / "target").mkdir()
    for index in range(copies):
        (dataset / f"target/{index}.png").write_bytes(contents)
    assert run_adapt(dataset, tmp_path / "run", "--report=true", method=TINY_AUTO) == 0
    assert [row["label"] for row in read_csv(tmp_path / "run/labels.csv")] == ["red"] * copies


def test_semicircle_reviewer_runs_on_frozen_features(dataset, tmp_path):
    options = ["--review.reviewer=semicircles", "--review.view=features", "--review.confidence=0"]
    result = run_auto(dataset, tmp_path / "run", *options, "--review.neighbours=8", "--rounds=1")
    assert result["rounds"][0]["review"]["accepted"] > 0


def test_single_class_pool_is_not_split(dataset, tmp_path):
    for name in ("blue", "green"):
        shutil.rmtree(dataset / "target" / name)
    result = run_auto(dataset, tmp_path / "run")
    assert {row["label"] for row in read_csv(tmp_path / "run/labels.csv")} == {"red"}
    assert "collapse" in [warning["code"] for warning in result["warnings"]]


def test_pool_of_noise_gets_a_low_estimate_and_a_warning(dataset, tmp_path, capsys):
    rng = np.random.default_rng(0)
    for file in dataset.glob("target/*/*"):
        save_image(file, rng.normal(128, 30, (32, 32, 1)).repeat(3, axis=2))
    result = run_auto(dataset, tmp_path / "run", "--report=true")
    assert result["estimated_accuracy"] < 0.5 and result["labels"]["accepted"] <= 3
    (message,) = (w["message"] for w in result["warnings"] if w["code"] == "needs_labels")
    assert message in capsys.readouterr().out
    assert message in (tmp_path / "run/report.html").read_text()


def test_a_wrong_label_raises_the_suspect_labels_warning(dataset, tmp_path):
    rows = "path,label", "red/red0.png,blue", "green/green0.png,green", "blue/blue0.png,blue"
    (tmp_path / "a.csv").write_text("\n".join(rows))
    result = run_auto(dataset, tmp_path / "run", "--labels", tmp_path / "a.csv")
    (message,) = (w["message"] for w in result["warnings"] if w["code"] == "suspect_labels")
    assert message.endswith(": red/red0.png.")


def test_labels_overrule_a_misleading_source(dataset, tmp_path):
    for old, new in ("red", "swap"), ("blue", "red"), ("swap", "blue"):
        (dataset / "source" / old).rename(dataset / "source" / new)
    rows = (f"{name}/{name}{i}.png,{name}" for name in ("red", "green", "blue") for i in range(4))
    (tmp_path / "a.csv").write_text("\n".join(["path,label", *rows]))
    run_auto(dataset, tmp_path / "run", "--labels", tmp_path / "a.csv", "--steps=40")
    rows = read_csv(tmp_path / "run/labels.csv")
    assert sum(row["path"].startswith(row["label"]) for row in rows) >= 54


def test_source_images_are_not_out_of_distribution(auto_run):
    data, run = auto_run
    assert not any(prediction.stranger for prediction in predict(run, data / "source"))


def test_input_size_is_rounded_up_to_the_patch_size():
    assert parse_backbones(" a_patch14 , b@50", 64) == [("a_patch14", 70, None), ("b", 50, None)]
