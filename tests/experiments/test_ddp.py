"""Two real processes."""

import signal
from pathlib import Path

import pytest
import torch

import reshift
from tests.cli import (
    TINY_MUVO,
    build_adapt_arguments,
    load_checkpoint,
    read_result,
    record_steps,
    run_adapt,
)
from tests.experiments.test_cluster import create_variables
from tests.helpers import read_csv
from tests.processes import ScriptProcess, run_two_ranks

# The command line. Each rank saves its latest state beside this script, and sends itself a signal
# if the file `signal` has its epoch and rank.
SCRIPT = """
import gc
gc.disable()  # Collections would double the time of the imports.
import os, sys, torch
from pathlib import Path
from pytorch_lightning.callbacks import LambdaCallback
sys.path.insert(0, {root!r})
from tests.cli import run_with_callbacks

directory = Path(__file__).parent

def observe_step(trainer, module, *_):
    torch.save(module.state_dict(), directory / f"state{{trainer.global_rank}}")
    print(f"rank {{trainer.global_rank}} finished step {{trainer.global_step}}", flush=True)
    if (directory / "signal").exists():
        epoch, rank, number = map(int, (directory / "signal").read_text().split())
        if (trainer.current_epoch, trainer.global_rank) == (epoch, rank):
            os.kill(os.getpid(), number)

sys.exit(run_with_callbacks(None, LambdaCallback(on_train_batch_end=observe_step)))
"""


@pytest.fixture
def run_ddp(tmp_path):
    script = tmp_path / "command.py"
    script.write_text(SCRIPT.format(root=str(Path(__file__).parents[2])))

    def run(arguments, injected_signal=None):
        (tmp_path / "signal").unlink(missing_ok=True)
        if injected_signal:
            (tmp_path / "signal").write_text(" ".join(str(int(n)) for n in injected_signal))
        # The pipes close only when both ranks have exited, so an orphaned rank is a timeout.
        return ScriptProcess(script, *arguments, "--devices=2").wait()

    return run


def test_muvo_matches_one_process_after_kills_and_a_world_size_change(
    dataset, tmp_path, run_ddp, monkeypatch
):
    for name, value in create_variables(task_count=1).items():  # As under `sbatch --ntasks=1`.
        monkeypatch.setenv(name, value)
    # Without BatchNorm, and with every other class a negative, the world size has no effect.
    (dataset / "few.csv").write_text("path,label\nred/red0.png,red\nblue/blue0.png,blue\n")
    method = (
        *(*TINY_MUVO, "--preset=paper", "--backbone=test_convnext", "--muvo.negatives=2"),
        *("--steps=6", "--muvo.threshold=0", "--muvo.source-adaptation=0.3", "--muvo.updates=2"),
        "--disabled-augmentations=none",
        f"--labels={dataset / 'few.csv'}",
    )
    runs = tmp_path / "single", tmp_path / "ddp"
    assert run_adapt(dataset, runs[0], method=method) == 0
    arguments = build_adapt_arguments(dataset, runs[1], method=method)
    for first_step, injected_signal in (1, (2, 1, signal.SIGKILL)), (3, (4, 0, signal.SIGTERM)):
        status, output = run_ddp(arguments, injected_signal)
        assert status != 0
        assert output.split("rank 1 finished step ")[1].startswith(str(first_step))
        assert load_checkpoint(runs[1])["epoch"] == injected_signal[0] - 1
    ranks = [torch.load(tmp_path / f"state{rank}") for rank in (0, 1)]
    assert record_steps(arguments) == [4, 5]

    bank_names = [name for name in ranks[0] if name.startswith("terms.")]
    assert len(bank_names) == 6
    assert all(ranks[0][name].any() and ranks[0][name].equal(ranks[1][name]) for name in bank_names)
    expected, actual = (load_checkpoint(run)["state_dict"] for run in runs)
    for state in (expected, actual):  # Features are enqueued in rank order.
        state["terms.affinity.bank.queues"] = state["terms.affinity.bank.queues"].sum(dim=1)
    for name in expected:
        assert actual[name].numpy() == pytest.approx(expected[name].numpy(), abs=1e-3), name
    # Each rank has half of a batch, so this holds only if the metrics are reduced over ranks.
    for rows in zip(*(read_csv(run / "metrics.csv") for run in runs), strict=True):
        expected, actual = (
            {k: float(v) for k, v in r.items() if v and "train/" in k} for r in rows
        )
        assert actual == pytest.approx(expected, abs=1e-3)


def test_api_runs_the_default_on_two_ranks_and_counts_each_image_once(dataset, tmp_path):
    # Testing on the pool lets labels.csv verify the accuracy. Another seed means a cold cache.
    (dataset / "target/red/red0.png").rename(dataset / "target/blue/red0.png")
    (dataset / "target/red/red1.png").unlink()
    options = {"backbone": "test_resnet,test_vit@32", "pretrained": False, "steps": 12, "rounds": 3}
    options |= {"batch_size": 12, "seed": 7, "report": False, "wandb": "disabled", "precision": 32}
    paths = {"test": dataset / "target", "output_directory": tmp_path / "run"}
    result = reshift.adapt(dataset / "source", dataset / "target", devices=2, **paths, **options)
    rows = read_csv(tmp_path / "run/labels.csv")
    correct_count = sum(row["path"].startswith(row["label"]) for row in rows)
    assert 50 < correct_count < len(rows) == 59
    assert result.test.accuracy == pytest.approx(correct_count / 59)
    assert result.hardware["devices"] == 2


def test_peer_review_labels_and_counts_each_image_once(dataset, tmp_path, run_ddp):
    # Testing on the pool lets labels.csv verify the accuracy. 72 px gives several batches.
    (dataset / "target/red/red0.png").unlink()
    options = ["--image-size=72", f"--test={dataset / 'target'}", "--rounds=1"]
    arguments = build_adapt_arguments(dataset, tmp_path / "run", *options, "--devices=2")
    output = run_two_ranks(tmp_path / "command.py", *arguments)
    assert output.count("Finished in") == 1 and "rank 1 finished" in output
    rows, result = read_csv(tmp_path / "run/labels.csv"), read_result(tmp_path / "run")
    assert len(rows) == 59
    assert result["labels"]["accepted"] > 0
    correct_count = sum(row["path"].startswith(row["label"]) for row in rows)
    assert result["test"]["accuracy"] == pytest.approx(correct_count / 59)
    assert correct_count > 50
