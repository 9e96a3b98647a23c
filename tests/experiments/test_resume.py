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


@pytest.mark.parametrize("method", ["auto", "peerreview", "muvo", "source-only"])
def test_kills_at_random_moments(dataset, tmp_path, request, method):
    """`make survive` asks for more kills."""
    expected_kill_count, rng = request.config.getoption("kills"), random.Random(0)
    options = METHODS[method]
    started = time.monotonic()
    assert (
        CliProcess(
            build_adapt_arguments(dataset, tmp_path / "uninterrupted", method=options)
        ).wait()
        == 0
    )
    seconds, kills, signals = time.monotonic() - started, 0, itertools.cycle(SIGNALS)
    for attempt in itertools.count():
        run = tmp_path / str(attempt)
        while not (run / "result.json").exists():
            first_step = read_checkpoint_step(run)
            command = CliProcess(build_adapt_arguments(dataset, run, method=options))
            if (
                kills < expected_kill_count
                and command.wait(rng.uniform(0.05, 0.6) * seconds) is None
            ):
                os.kill(command.pid, next(signals))
            status = command.wait()
            assert (run / "result.json").exists() or status in SIGNAL_STATUSES
            assert command.read_steps()[:1] in ([], [first_step])
            kills += status != 0
        assert have_equal_weights(tmp_path / "uninterrupted", run)
        assert read_csv(run / "labels.csv") == read_csv(tmp_path / "uninterrupted/labels.csv")
        if kills >= expected_kill_count:
            break
