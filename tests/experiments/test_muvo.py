import signal
from dataclasses import replace

import pytest

from experiments.benchmarks.sweep import RunSelection, plan_runs
from experiments.cli.main import main
from experiments.config.presets import MUVO_PRESETS
from experiments.config.resolve import resolve_config
from experiments.console import create_console
from experiments.evaluation.periodic import select_best_validation_step
from experiments.reporting.tables import format_percentage
from experiments.runner.launch import launch_run
from tests.cli import (
    TINY_MUVO,
    TINY_OPTIONS,
    build_adapt_arguments,
    have_equal_weights,
    load_checkpoint,
    read_result,
    read_usage_error,
    record_steps,
    run_adapt,
)
from tests.helpers import create_ssda_dataset, read_csv, scramble_hidden_labels
from tests.processes import interrupt_run

RELEASED = (*TINY_MUVO, "--preset=released", "--muvo.threshold=0.5", "--muvo.warp=1")


@pytest.fixture
def labels_argument(dataset):
    rows = "".join(f"{name}/{name}0.png,{name}\n" for name in ("red", "green", "blue"))
    (dataset / "few.csv").write_text(f"path,label\n{rows}")
    return f"--labels={dataset / 'few.csv'}"


def test_defaults_learn_and_log_each_term(dataset, labels_argument, tmp_path):
    assert run_adapt(dataset, tmp_path / "run", labels_argument, method=TINY_MUVO) == 0
    result = read_result(tmp_path / "run")
    assert result["test"]["accuracy"] > 0.9
    assert result["labels"] == {"given": 3, "accepted": 0, "predicted": 57}
    last = read_csv(tmp_path / "run/metrics.csv")[-1]
    terms = ["source", "labelled", "first_debiased", "second_negative", "consistency"]
    terms += ["contrastive", "cluster", "clustering"]
    total = sum(float(last[f"train/{term}"]) for term in terms)
    assert total == pytest.approx(float(last["train/loss"]), abs=1e-4)
    assert 0 < float(last["train/confident_share"]) <= 1
    assert 0.5 < float(last["train/class_balance"]) <= 1


def test_without_labels_in_bf16_the_hidden_labels_change_no_weight(dataset, tmp_path):
    assert (
        run_adapt(dataset, tmp_path / "true", "--precision=bf16", "--steps=4", method=RELEASED) == 0
    )
    scramble_hidden_labels(dataset)
    assert (
        run_adapt(dataset, tmp_path / "false", "--precision=bf16", "--steps=4", method=RELEASED)
        == 0
    )
    assert have_equal_weights(tmp_path / "true", tmp_path / "false")


def test_a_reviewed_runs_labels_feed_the_labelled_stream(auto_run, dataset, tmp_path, capsys):
    options = ("--steps=2", f"--reviewed={auto_run[1]}")
    assert run_adapt(dataset, tmp_path / "run", *options, method=TINY_MUVO) == 0
    assert "train/labelled" in read_csv(tmp_path / "run/metrics.csv")[0]
    actual, expected = (
        {(r["path"], r["label"]) for r in read_csv(run / "labels.csv") if r["status"] == "accepted"}
        for run in (tmp_path / "run", auto_run[1])
    )
    assert len(actual) > 20 and actual <= expected
    (dataset / "target/red/red0.png").unlink()
    status = run_adapt(dataset, tmp_path / "other", *options, method=TINY_MUVO)
    assert "has other target images" in read_usage_error(status, capsys)


def test_source_only_uses_the_labels_and_not_the_pool(dataset, labels_argument, tmp_path):
    method = ("--method=source-only", "--steps=3")
    assert run_adapt(dataset, tmp_path / "s", method=method) == 0
    assert run_adapt(dataset, tmp_path / "s+t", labels_argument, method=method) == 0
    (dataset / "target/red/red5.png").unlink()
    assert run_adapt(dataset, tmp_path / "smaller", labels_argument, method=method) == 0
    weights = [load_checkpoint(tmp_path / run)["state_dict"] for run in ("s", "s+t", "smaller")]
    network = [name for name in weights[0] if name.startswith(("backbone.", "head."))]
    assert all(weights[1][name].equal(weights[2][name]) for name in network)
    assert not all(weights[0][name].equal(weights[1][name]) for name in network)


def test_resume_is_exact_with_two_updates_and_every_bank(dataset, labels_argument, tmp_path):
    uninterrupted, resumed = tmp_path / "uninterrupted", tmp_path / "resumed"
    assert run_adapt(dataset, uninterrupted, labels_argument, method=RELEASED) == 0
    interrupt_run(
        build_adapt_arguments(dataset, resumed, labels_argument, method=RELEASED),
        25,
        signal.SIGKILL,
    )
    state = load_checkpoint(resumed)["state_dict"]
    assert (
        state["terms.affinity.bank.counts"].any()
        and state["terms.supervised.centroids.values"].any()
    )
    steps = record_steps(build_adapt_arguments(dataset, resumed, labels_argument, method=RELEASED))
    assert steps == list(range(25, 40))
    assert have_equal_weights(uninterrupted, resumed)
    for name in ("labels.csv", "metrics.csv"):
        assert read_csv(uninterrupted / name) == read_csv(resumed / name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--review.radius=r2"], "--review options do not apply"),
        (["--muvo.negatives=3"], "below the 3 classes"),
        (["--method=source-only", "--muvo.entropy=minimise"], "unlabelled loss term is only for"),
    ],
)
def test_inapplicable_options_are_rejected(dataset, tmp_path, capsys, options, cause):
    assert cause in read_usage_error(
        run_adapt(dataset, tmp_path / "run", *options, method=TINY_MUVO), capsys
    )


@pytest.mark.parametrize("preset", [None, *MUVO_PRESETS])
def test_the_published_recipes_keep_the_published_views(preset):
    config = resolve_config({"source": "s", "target": "t", "method": "muvo", "preset": preset})
    assert bool(config.muvo.warp) == (preset is None)


def test_a_tie_in_validation_goes_to_the_later_step():
    scores = [(1, 0.5, 0.1), (2, 0.5, 0.2), (3, 0.4, 0.9)]
    rows = [{"step": s, "validation/accuracy": v, "test/accuracy": t} for s, v, t in scores]
    assert select_best_validation_step(rows).model_dump() == {"step": 2, "accuracy": 0.2}


@pytest.mark.parametrize(
    ("name", "count", "steps"),
    [
        ("office-home", 2 * 24, 20_000),
        ("domainnet", 2 * 14, 100_000),
        ("office31", 2 * 12, 20_000),
        ("ablations", 5 * 3 + 5, 20_000),
        ("sensitivity", 13, 20_000),
    ],
)
def test_the_size_of_each_benchmark(tmp_path, name, count, steps):
    configs = plan_runs(name, RunSelection(), {"data": "d"}, tmp_path).values()
    assert len(configs) == count
    assert {(c.backbone, c.image_size, c.steps) for c in configs} == {
        ("resnet34.tv_in1k", 224, steps)
    }


def test_report_has_measured_and_published_accuracies(tmp_path):
    domains = {"Art": "Art", "Clipart": "Clipart", "Product": "Product"}
    images, lists = create_ssda_dataset(tmp_path, "office_home", domains)
    tiny = {
        name[2:].replace("-", "_"): value
        for name, value in zip(TINY_OPTIONS[::2], TINY_OPTIONS[1::2], strict=True)
    }
    options = tiny | {"data": images, "lists": lists, "shots": 3, "steps": 2, "image_size": 32}
    runs = plan_runs(
        "office-home", RunSelection(["mme"], ["A-C", "A-P"], [0, 1]), options, tmp_path / "runs"
    )
    runs |= plan_runs(
        "sensitivity", RunSelection(["published", "threshold=0.91"]), options, tmp_path / "runs"
    )
    for out, config in runs.items():
        launch_run(replace(config, report=config.name == "published"), out, create_console())
    assert main(["report", str(tmp_path / "runs"), f"--out={tmp_path / 'report'}"]) == 0

    lines = (tmp_path / "report/results.md").read_text().splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:6]] for line in lines]
    assert ["mme", "the paper's", "63.6", "79.0", "71.3"] in cells
    assert ["threshold=0.91", "the paper's", "66.3", "-", "-"] in cells
    (c0, c1), (p0, p1) = (
        [
            read_result(tmp_path / f"runs/mme/{task}-3shot/seed{s}")["test"]["accuracy"]
            for s in (0, 1)
        ]
        for task in ("A-C", "A-P")
    )
    actual = [
        format_percentage([c0, c1]),
        format_percentage([p0, p1]),
        format_percentage([(c0 + p0) / 2, (c1 + p1) / 2]),
    ]
    assert ["mme", "ours, last", *actual] in cells
    plots = {"curves.png", "sensitivity.png", "features.png"}
    assert {p.name for p in tmp_path.glob("report/*.png")} == plots
