"""Inputs as people hold them, and mistakes that must not pass silently."""

import shutil

import numpy as np
import pytest
import tifffile
import yaml

from experiments.cli.main import main
from tests.cli import TINY_AUTO, TINY_OPTIONS, read_result, read_usage_error
from tests.helpers import create_picture, read_csv


@pytest.fixture
def adapt(dataset, monkeypatch):
    monkeypatch.chdir(dataset)
    options = *TINY_OPTIONS, "--backbone=test_resnet", *TINY_AUTO[1:]
    return lambda *extra: main(["adapt", "--target=target", "--out=run", *options, *extra])


def write_listing(root, name, pattern):
    rows = (f"{path.relative_to(root)},{path.parent.name}\n" for path in root.glob(pattern))
    (root / name).write_text("path,label\n" + "".join(rows))


def test_several_sources_and_csv_files_equal_one_directory(adapt, dataset):
    assert adapt("--source=source", "--test=test", "--out=expected") == 0
    write_listing(dataset, "test.csv", "test/*/*")
    (dataset / "more/Red").mkdir(parents=True)
    (dataset / "source/red/red0.png").rename(dataset / "more/Red/red0.png")
    (dataset / "source/green").rename(dataset / "green")
    write_listing(dataset, "green.csv", "green/*")
    assert adapt("--source=source", "--source=more", "--source=green.csv", "--test=test.csv") == 0
    assert read_csv(dataset / "run/labels.csv") == read_csv(dataset / "expected/labels.csv")
    assert read_result(dataset / "run")["test"] == read_result(dataset / "expected")["test"]
    assert main(["adapt", "--config=run/config.yaml", "--out=run"]) == 0


def test_no_repeated_option_is_dropped_silently(adapt, dataset, capsys):
    status = adapt("--source=source", "--target=test")
    assert "--target is given twice" in read_usage_error(status, capsys)
    (dataset / "a.yaml").write_text("source: source\nsource: test\n")
    assert "'source' is repeated" in read_usage_error(adapt("--config=a.yaml"), capsys)
    assert adapt("--source=source", "--steps=4") == 0
    assert "--steps is given twice: 4 overrides 12" in capsys.readouterr().out


def test_dataset_root_is_rejected_as_the_source(adapt, dataset, capsys):
    shutil.copytree(dataset / "source", dataset / "root/train")
    shutil.copytree(dataset / "test", dataset / "root/val")
    assert "['train', 'val'] are not classes" in read_usage_error(adapt("--source=root"), capsys)


def test_identical_files_in_two_classes_are_left_out(adapt, dataset):
    shutil.copy(dataset / "source/red/red0.png", dataset / "source/blue/copy.png")
    assert adapt("--source=source") == 0
    assert read_result(dataset / "run")["images"]["source"] == 23
    rows = read_csv(dataset / "run/skipped.csv")
    assert len(rows) == 2 and all("has another class" in row["reason"] for row in rows)


def test_links_to_an_ancestor_are_not_followed(adapt, dataset):
    for link, destination in ("source/red/all", ".."), ("test/red/all", "../.."), ("test/up", ".."):
        (dataset / link).symlink_to(destination)
    (dataset / "target/red/all").symlink_to("../..")
    assert adapt("--source=source", "--test=test") == 0
    counts = read_result(dataset / "run")["images"]
    assert (counts["source"], counts["pool"], counts["test"]) == (24, 60, 21)


def test_predictions_are_not_accepted_as_labels(auto_run, tmp_path, capsys):
    data, run = auto_run
    assert main(["predict", str(run), str(data / "target"), f"--out={tmp_path / 'a.csv'}"]) == 0
    for file in (run / "labels.csv", tmp_path / "a.csv"):
        status = main(
            ["adapt", f"--config={run}/config.yaml", f"--labels={file}", f"--out={tmp_path}/run"]
        )
        assert "is a model's prediction" in read_usage_error(status, capsys)


def test_spreadsheet_round_trip_keeps_numeric_and_non_ascii_names(adapt, dataset):
    for old, new in ("red", "010"), ("green", "100"), ("blue", "café"):
        (dataset / "source" / old).rename(dataset / "source" / new)
    (dataset / "a.yaml").write_text("name: 2024\ngroup: 010\n")
    assert adapt("--source=source", "--config=a.yaml") == 0
    config = yaml.safe_load((dataset / "run/config.yaml").read_text())
    assert (config["name"], config["group"]) == ("2024", "010")
    assert (dataset / "run/to_label.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,")
    text = "path;label\r\nred/red0.png;10\r\nblue/blue0.png;café\r\n"
    (dataset / "a.csv").write_text(text, encoding="utf-8-sig")
    assert adapt("--source=source", "--labels=a.csv", "--out=second") == 0
    given = [row for row in read_csv(dataset / "second/labels.csv") if row["status"] == "given"]
    assert [row["label"] for row in given] == ["café", "010"]


def test_pages_of_a_stack_are_labelled_and_predicted_by_name(adapt, dataset):
    pages = np.stack([np.uint16(4095 * create_picture(seed, True)) for seed in range(5)])
    tifffile.imwrite(dataset / "target/stack.tif", pages, photometric="rgb")
    (dataset / "a.csv").write_text("path,label\nstack.tif#page=2,green\n")
    assert adapt("--source=source", "--labels=a.csv") == 0
    rows = [row for row in read_csv(dataset / "run/labels.csv") if "stack" in row["path"]]
    assert [row["status"] == "given" for row in rows] == [False, True, False, False, False]
    assert main(["predict", "run", "target/stack.tif", "--out=b.csv"]) == 0
    expected = [f"target/stack.tif#page={number}" for number in range(1, 6)]
    assert [row["path"] for row in read_csv(dataset / "b.csv")] == expected


def test_rewriting_a_run_keeps_typed_labels(adapt, dataset):
    assert adapt("--source=source") == 0
    edited = {}
    for name, old, new in (
        ("to_label.csv", ".png,,", ".png,red,"),
        ("labels.csv", ",red,", ",blue,"),
    ):
        edited[name] = (dataset / "run" / name).read_text().replace(old, new, 16)
        (dataset / "run" / name).write_text(edited[name])
    for name in ("model.pt", "result.json"):
        (dataset / "run" / name).unlink()
    assert adapt("--source=source") == 0
    assert (dataset / "run/to_label.csv").read_text() == edited["to_label.csv"]
    assert (dataset / "run/labels.backup-1.csv").read_text() == edited["labels.csv"]


def test_predict_replaces_only_its_own_unedited_output(auto_run, tmp_path, capsys):
    (data, run), file = auto_run, tmp_path / "a.csv"

    def predict(directory):
        return main(["predict", str(run), str(data / directory), f"--out={file}"])

    assert predict("target") == predict("test") == 0
    assert len(read_csv(file)) == 21
    for text, cause in (
        (file.read_text().replace(",red,", ",blue,", 1), "may have been typed"),
        ("path,label\na.png,red\n", "not a predictions file"),
    ):
        file.write_text(text)
        assert cause in read_usage_error(predict("test"), capsys)
        assert file.read_text() == text
    assert len(read_csv(tmp_path / "a.new-1.csv")) == 21


@pytest.mark.parametrize(("out", "expected"), [("httpd-screens",) * 2, ("~/runs/x", "home/runs/x")])
def test_output_path_is_expanded_and_resumes(adapt, dataset, monkeypatch, capsys, out, expected):
    monkeypatch.setenv("HOME", str(dataset / "home"))
    assert adapt("--source=source", f"--out={out}") == 0
    (dataset / expected / "result.json").unlink()
    assert adapt("--source=source", f"--out={out}") == 0
    assert "Resuming from" in capsys.readouterr().out
