import signal
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from experiments.artifacts.run_directory import RunDirectory
from experiments.config import presets
from experiments.deploy.predict import predict
from experiments.labelling.api import PageApi, PageRequest
from experiments.methods import default, network_tuning
from tests.cli import TINY_AUTO, build_adapt_arguments, read_result, record_steps
from tests.helpers import COLOURS, read_csv, save_image, write_hub_cache
from tests.processes import interrupt_run

METHOD = (
    *TINY_AUTO,
    "--fine-tune=true",
    "--fine-tune-backbone=test_resnet@32",
    "--fine-tune-steps=16",
)
PROBE_STEPS = list(range(48))


@pytest.fixture
def create_arguments(dataset, tmp_path, monkeypatch):
    def create(name, *extra, cache="cache"):
        monkeypatch.setenv("RESHIFT_CACHE", str(tmp_path / cache))
        return build_adapt_arguments(dataset, tmp_path / name, *extra, method=METHOD)

    return create


def test_network_is_announced_deployed_and_reused(create_arguments, dataset, tmp_path, capsys):
    assert record_steps(create_arguments("run")) == [*PROBE_STEPS, *range(16), *PROBE_STEPS]
    assert "test_resnet@32 will take about 1 min" in capsys.readouterr().out
    assert "fine-tuned" in read_result(tmp_path / "run")["selection"]
    rows, predictions = (
        read_csv(tmp_path / "run/labels.csv"),
        predict(tmp_path / "run", dataset / "target", "32"),
    )
    assert sum(row["path"].startswith(row["label"]) for row in rows) >= 54
    for row, prediction in zip(rows, predictions, strict=True):
        assert (prediction.label, prediction.confidence) == (
            row["label"],
            pytest.approx(float(row["confidence"]), abs=0.01),
        )
    (tmp_path / "a.csv").write_text("path,label\nred/red0.png,red\n")
    assert (
        record_steps(create_arguments("second", "--labels", tmp_path / "a.csv")) == 2 * PROBE_STEPS
    )


def test_killed_stage_resumes_exactly(create_arguments, tmp_path):
    record_steps(create_arguments("expected"))
    interrupt_run(create_arguments("run", cache="other"), 9, signal.SIGKILL)
    assert record_steps(create_arguments("run", cache="other")) == [*range(9, 16), *PROBE_STEPS]
    for name in ("labels.csv", "metrics.csv"):
        assert read_csv(tmp_path / "run" / name) == read_csv(tmp_path / "expected" / name)


def test_kill_in_the_final_round_changes_nothing(create_arguments, tmp_path):
    (tmp_path / "a.csv").write_text("path,label\nred/red0.png,red\nblue/blue0.png,green\n")
    options = "--fine-tune=false", "--labels", tmp_path / "a.csv"
    record_steps(create_arguments("expected", *options))
    interrupt_run(create_arguments("run", *options), 3, signal.SIGKILL)
    assert record_steps(create_arguments("run", *options)) == PROBE_STEPS[36:]
    for name in ("labels.csv", "to_label.csv"):
        assert read_csv(tmp_path / "run" / name) == read_csv(tmp_path / "expected" / name)
    actual, expected = (
        read_result(tmp_path / name) | {"seconds": 0} for name in ("run", "expected")
    )
    assert actual == expected


def test_preliminary_labels_come_first_and_the_stage_can_be_dropped(create_arguments, tmp_path):
    record_steps(create_arguments("expected", "--fine-tune=false"))
    interrupt_run(create_arguments("run"), 9, signal.SIGKILL)
    run, expected_rows = tmp_path / "run", read_csv(tmp_path / "expected/labels.csv")
    assert read_csv(run / "labels.csv") == expected_rows and not (run / "result.json").exists()
    assert PageApi(RunDirectory(run)).get_queue(PageRequest())["items"]
    assert record_steps(create_arguments("run", "--fine-tune=false")) == []
    assert read_csv(run / "labels.csv") == expected_rows
    assert not list(run.glob("*backup*")) and not (run / "preliminary.json").exists()


def test_a_changed_recipe_or_enough_labels_train_a_new_network(
    create_arguments, dataset, monkeypatch
):
    def count_tuning_steps(name, *options):
        return len(record_steps(create_arguments(name, "--rounds=0", "--steps=2", *options))) - 4

    assert [count_tuning_steps(name) for name in ("first", "second")] == [16, 0]
    monkeypatch.setattr(network_tuning, "MIN_LABEL_COUNT", 20)
    assert (
        count_tuning_steps("labelled", "--labels", dataset / "test", "--test", dataset / "target")
        == 16
    )
    assert "train/labelled" in read_csv(dataset.with_name("labelled") / "metrics.csv")[-2]
    monkeypatch.setitem(presets.DOMAIN_GAP_MUVO, "threshold", 0.71)
    assert count_tuning_steps("changed") == 16


@pytest.mark.parametrize(
    ("is_pool_noise", "has_weights", "expected"),
    [(True, True, "fine-tuned"), (False, True, "frozen"), (True, False, "not_fine_tuned")],
)
def test_auto_fine_tunes_unless_frozen_features_suffice_or_it_is_offline(
    create_arguments, dataset, tmp_path, monkeypatch, is_pool_noise, has_weights, expected
):
    rng, names = np.random.default_rng(0), ["test_vit.r160_in1k", "test_resnet.r160_in1k"]
    for file in dataset.glob("target/*/*"):
        colour = (128, 128, 128) if is_pool_noise else COLOURS[file.parent.name]
        save_image(file, rng.normal(colour, 9, (32, 32, 3)))
    write_hub_cache(tmp_path / "hub", *names[: 1 + has_weights])
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(default, "MIN_IMAGES_PER_DOMAIN", 3)
    options = f"--backbone={names[0]}@32", f"--fine-tune-backbone={names[1]}@32/3", "--rounds=1"
    record_steps(create_arguments("run", *options, "--pretrained=true", "--fine-tune=auto"))
    result = read_result(tmp_path / "run")
    assert ("fine-tuned" in result["selection"]) == (expected == "fine-tuned")
    assert ("not_fine_tuned" in [w["code"] for w in result["warnings"]]) == (not has_weights)
    assert (f"{names[1]}:0" in (tmp_path / "run/config.yaml").read_text()) == has_weights


def test_a_hopeless_network_stops_halfway_and_stays_stopped(create_arguments, monkeypatch):
    monkeypatch.setattr(default, "_should_fine_tune", lambda *_: True)
    options = "--fine-tune=auto", "--rounds=0", "--steps=2"
    for name, accuracy, step_count in (("good", 0.9, 16), ("hopeless", 0.6, 8)):
        monkeypatch.setattr(network_tuning, "measure_source_accuracy", lambda *_, a=accuracy: a)
        arguments = create_arguments(name, *options, cache=f"cache-{name}")
        assert record_steps(arguments) == [0, 1, *range(step_count), 0, 1]
    Path(arguments[4].removeprefix("--out="), "result.json").unlink()
    assert record_steps(arguments) == []
