"""Timing shared by reshift and the baselines."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook as add_step_hook

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MIN_SECONDS, MIN_REPEATS = 5.0, 3


class MeasurementComplete(Exception):
    pass


class Timer:
    """`record_repeat` raises `MeasurementComplete` once `mean` has enough repeats."""

    def __init__(self, warm_up: int = 30 if DEVICE == "cuda" else 2) -> None:
        self._repeats, self._started, self.mean = -warm_up, 0.0, 0.0

    def record_repeat(self) -> None:
        self._repeats += 1
        if self._repeats == 0:
            self._started = _read_time()
        elif self._repeats >= MIN_REPEATS and time.monotonic() - self._started >= MIN_SECONDS:
            self.mean = (_read_time() - self._started) / self._repeats
            raise MeasurementComplete


def measure_call_time(function: Callable[[int], object]) -> float:
    timer = Timer()
    with suppress(MeasurementComplete):
        for index in count():
            function(index)
            timer.record_repeat()
    return timer.mean


def measure_step_time(train: Callable[[], object], updates: int) -> float:
    """Time a training loop through an optimiser hook, which also ends it."""
    timer, steps = Timer(), count(1)
    add_step_hook(lambda *_: None if next(steps) % updates else timer.record_repeat())
    with suppress(MeasurementComplete):
        train()
    return timer.mean


def _read_time() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.monotonic()
