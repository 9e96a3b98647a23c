"""After the audit: thresholds, later batches, a grown pool, and inputs in memory."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import reshift
from datamodules.io.csv_files import write_csv
from experiments.artifacts.labels import LabelledImage
from experiments.audit.evaluation import AuditedLabels
from experiments.cli.main import main
from tests.cli import complete_audit, read_result, read_usage_error
from tests.helpers import COLOURS, create_picture, read_csv, save_image


@pytest.fixture
def run(auto_run, tmp_path):
    return shutil.copytree(auto_run[1], tmp_path / "run", ignore=shutil.ignore_patterns("wandb"))


def predict_rows(model, images, file, *options):
    assert main(["predict", str(model), str(images), f"--out={file}", *options]) == 0
    return read_csv(file)


def test_the_threshold_selects_the_certified_images(auto_run, audited_run, auto_onnx, tmp_path):
    target, file, run = auto_run[0] / "target", tmp_path / "pool.csv", audited_run
    assert "above_threshold" not in predict_rows(auto_run[1], target, file)[0]
    threshold = json.loads((run / "audit.json").read_text())["threshold"]["confidence"]
    certified = {row["path"] for row in read_csv(run / "certified.csv")}
    assert 25 <= len(certified) <= 40
    for model in (run, auto_onnx):
        rows = predict_rows(model, target, file, "--precision=32", "--probabilities")
        for row in rows:
            if abs(float(row["confidence"]) - threshold) > 0.01:  # Training rounds features.
                expected = str(Path(row["path"]).relative_to(target)) in certified
                assert row["above_threshold"] == str(expected).lower()
            values = {name: float(row[f"probability_{name}"]) for name in COLOURS}
            assert max(values, key=values.get) == row["label"]
            assert sum(values.values()) == pytest.approx(1, abs=1e-4)
        predictions = reshift.Predictor(model, "32").predict(target)
        assert [str(p.above_threshold).lower() for p in predictions] == [
            row["above_threshold"] for row in rows
        ]
        assert {p.above_threshold for p in predictions} == {True, False}


def test_a_class_audit_marks_only_that_class_and_a_failed_one_nothing(auto_run, run):
    complete_audit(run, run, "--class=red")
    predictions = reshift.Predictor(run, "32").predict(auto_run[0] / "target")
    assert {p.label for p in predictions if p.above_threshold} == {"red"}
    for file in run.glob("audit*"):
        file.unlink()
    complete_audit(run, run, wrong_paths={row["path"] for row in read_csv(run / "labels.csv")})
    predictions = reshift.Predictor(run, "32").predict(auto_run[0] / "target")
    assert {p.above_threshold for p in predictions} == {False}


def test_no_uncertified_image_reaches_the_threshold_through_a_tie():
    confidences = [0.9, 0.8, 0.8, 0.7]
    images = [LabelledImage(str(i), "a", c, False, False) for i, c in enumerate(confidences)]
    thresholds = [AuditedLabels(images, ["a"]).find_threshold(count, None) for count in range(5)]
    assert thresholds == [None, 0.9, 0.9, 0.8, 0.7]


def test_a_batch_is_audited_beside_its_predictions(auto_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(auto_run[0] / "test", "batch")
    rows = predict_rows(auto_run[1], "batch", Path("batch.csv"))
    monkeypatch.chdir(tmp_path / "batch/red")  # The paths are relative to another directory.
    directory = tmp_path / "batch-audit"
    audit = complete_audit(tmp_path / "batch.csv", directory, wrong_paths={rows[0]["path"]})
    correct = [r for r in rows[1:] if Path(r["path"]).parent.name == r["label"] and not r["flag"]]
    assert (audit["population_count"], audit["accuracy"]) == (21, len(correct) / 21)
    assert 0 < len(read_csv(directory / "certified.csv")) <= len(correct)
    save_image(tmp_path / rows[0]["path"], np.zeros((8, 8)))
    assert "have changed" in read_usage_error(main(["audit", f"{tmp_path}/batch.csv"]), capsys)


def test_update_keeps_answers_of_moved_images_and_lists_the_changes(
    auto_run, run, tmp_path, capsys
):
    write_csv(run / "answers.csv", ("path", "label"), [("red/red0.png", "blue")])
    assert main(["audit", str(run), "--size=60"]) == 0
    answers = [("red/red0.png", "red"), ("green/green1.png", "green")]
    write_csv(run / "audit.csv", ("path", "label"), answers)
    shutil.copytree(auto_run[0] / "target", tmp_path / "grown/january")
    (tmp_path / "grown/january/blue/blue3.png").unlink()
    save_image(
        tmp_path / "grown/new.png", np.random.default_rng(0).normal(COLOURS["red"], 9, (32, 32, 3))
    )
    command = [
        "update",
        str(run),
        f"--target={tmp_path}/grown",
        "--report=false",
        "--wandb=disabled",
    ]
    assert main([*command, f"--out={tmp_path}/next"]) == 0
    labels = read_csv(tmp_path / "next/labels.csv")
    given = {row["path"]: row["label"] for row in labels if row["status"] == "given"}
    assert given == {"january/red/red0.png": "blue", "january/green/green1.png": "green"}
    changes = {tuple(row.values()) for row in read_csv(tmp_path / "next/changes.csv")}
    assert changes >= {
        ("january/red/red0.png", "changed", "red", "blue"),
        ("new.png", "new", "", "red"),
        ("blue/blue3.png", "removed", "blue", ""),
    }
    expected_counts = {"changed": len(changes) - 2, "new": 1, "removed": 1}
    assert read_result(tmp_path / "next")["changes"] == expected_counts
    assert not any(path.startswith("january/blue") for path, *_ in changes)
    assert main([*command, f"--out={tmp_path}/next"]) == 0  # It has finished.
    (tmp_path / "grown/january/red/red0.png").unlink()
    status = main(["update", f"{tmp_path}/next", f"--out={tmp_path}/third"])
    assert "has an answer, but" in read_usage_error(status, capsys)


def test_encoded_images_and_file_objects_equal_their_files(auto_run, tmp_path):
    picture = create_picture(0, is_colour=True)
    for suffix in ("jpg", "png", "webp", "jp2"):
        Image.fromarray(np.uint8(255 * picture)).save(tmp_path / f"a.{suffix}")
    Image.fromarray(np.uint16(65535 * picture[..., 0])).save(tmp_path / "deep.png")
    tifffile.imwrite(tmp_path / "deep.tif", np.uint16(4095 * picture), compression="lzw")
    files = [*sorted(tmp_path.iterdir()), Path(__file__).parents[1] / "fixtures/gradient.heic"]
    predictor = reshift.Predictor(auto_run[1], "32")
    for file in files:
        expected = [prediction._replace(path=None) for prediction in predictor.predict(file)]
        with file.open("rb") as stream:
            for encoded in (stream, file.read_bytes(), [bytearray(file.read_bytes())]):
                assert predictor.predict(encoded) == expected
    for invalid, cause in ((b"text", "cannot be read"), (io.StringIO("text"), "text mode")):
        with pytest.raises(reshift.InputError, match=cause):
            predictor.predict(invalid)
