import itertools
import os
import random
import shutil
import signal
import time

import pytest
import torch

from tests.cli import (
    TINY_AUTO,
    TINY_MUVO,
    TINY_PEER_REVIEW,
    build_adapt_arguments,
    have_equal_weights,
    load_checkpoint,
    read_result,
    record_steps,
    run_adapt,
)
from tests.helpers import read_csv
from tests.processes import CliProcess, interrupt_run

SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
SIGNAL_STATUSES = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, 130)
MAX_KILL_DELAY_SECONDS = 0.02
METHODS = {
    "auto": TINY_AUTO,
    "peerreview": TINY_PEER_REVIEW,
    "muvo": (*TINY_MUVO, "--preset=released", "--muvo.threshold=0.5", "--steps=20"),
    "source-only": ("--method=source-only", "--steps=20"),
}


def test_kills_within_and_between_rounds_change_nothing(peer_review_run, tmp_path):
    data, uninterrupted = peer_review_run
    arguments, first_step = build_adapt_arguments(data, tmp_path), 0
    for epoch, number in ((7, signal.SIGKILL), (15, signal.SIGTERM), (44, signal.SIGINT)):
        assert interrupt_run(arguments, epoch, number)[0] == first_step
        checkpoint = load_checkpoint(tmp_path)
        assert checkpoint["epoch"] == epoch - 1
        assert checkpoint["global_step"] > first_step
        assert not (tmp_path / "result.json").exists()
        first_step = checkpoint["global_step"]
    assert record_steps(arguments) == list(range(first_step, 90))
    assert have_equal_weights(uninterrupted, tmp_path)
    for name in ("labels.csv", "metrics.csv"):
        assert read_csv(tmp_path / name) == read_csv(uninterrupted / name)
    assert read_result(tmp_path)["rounds"] == read_result(uninterrupted)["rounds"]


def test_early_stopped_run_trains_no_step_on_resume(dataset, tmp_path):
    options = ["--rounds=9", "--review.reviewer=accept-all", "--review.confidence=0"]
    run, copy = tmp_path / "run", tmp_path / "copy"
    assert run_adapt(dataset, run, *options) == 0
    shutil.copytree(run, copy, ignore=shutil.ignore_patterns("result.json", "labels.csv"))
    assert record_steps(build_adapt_arguments(dataset, copy, *options)) == []
    assert len(read_result(copy)["rounds"]) == 2
    assert have_equal_weights(run, copy)
    assert read_csv(copy / "labels.csv") == read_csv(run / "labels.csv")


def read_checkpoint_step(run):
    files = sorted(run.glob("checkpoints/*.ckpt"))  # A kill can leave only previous.ckpt.
    return torch.load(files[0])["global_step"] if files else 0


@pytest.mark.parametrize("method", METHODS)
def test_kills_at_random_moments(dataset, tmp_path, request, method):
    """Each signal follows a random step by a random delay. `make survive` asks for more kills."""
    rng, signals = random.Random(0), itertools.cycle(SIGNALS)
    expected, run = tmp_path / "uninterrupted", tmp_path / "run"
    command = CliProcess(build_adapt_arguments(dataset, expected, method=METHODS[method]))
    assert command.wait() == 0
    step_count = len(command.read_steps())
    arguments = build_adapt_arguments(dataset, run, method=METHODS[method])
    for step in sorted(rng.choices(range(step_count), k=request.config.getoption("kills"))):
        first_step = read_checkpoint_step(run)
        if first_step > step:
            continue
        command = CliProcess(arguments)
        assert command.wait_for_step(step)[0] == first_step
        time.sleep(rng.uniform(0, MAX_KILL_DELAY_SECONDS))
        os.kill(command.pid, next(signals))
        assert command.wait() in SIGNAL_STATUSES or (run / "result.json").exists()
    assert CliProcess(arguments).wait() == 0
    assert have_equal_weights(expected, run)
    for name in ("labels.csv", "to_label.csv")[: 1 + (method == "auto")]:
        assert read_csv(run / name) == read_csv(expected / name)
