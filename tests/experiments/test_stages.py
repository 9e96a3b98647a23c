"""A method with two stages."""

import pytest
from pytorch_lightning.callbacks import LambdaCallback

from experiments.config.methods import METHODS
from experiments.methods import fine_tuning
from tests.cli import TINY_MUVO, build_adapt_arguments, record_steps, run_with_callbacks
from tests.helpers import read_csv


class ContinuedStage(fine_tuning.MuvoStage):
    def create_components(self):
        super().create_components()
        self.module.backbone.load_state_dict(self.previous.encoder.state_dict())


def test_second_stage_uses_the_first_result_and_resumes(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "ContinuedStage", ContinuedStage, raising=False)
    stages = [*METHODS["muvo"].stages, f"{fine_tuning.__name__}:ContinuedStage"]
    monkeypatch.setitem(METHODS, "muvo", METHODS["muvo"]._replace(stages=stages))
    expected, actual = (
        build_adapt_arguments(dataset, tmp_path / name, "--steps=4", method=TINY_MUVO)
        for name in ("uninterrupted", "resumed")
    )
    assert record_steps(expected) == [0, 1, 2, 3] * 2
    steps = iter(range(6))

    def fail_after_six_steps(*_):
        if next(steps, None) is None:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run_with_callbacks(actual, LambdaCallback(on_train_batch_start=fail_after_six_steps))
    assert record_steps(actual) == [2, 3]
    rows = read_csv(tmp_path / "resumed/metrics.csv")
    assert [int(row["step"]) for row in rows] == list(range(1, 9))
    assert rows[4]["train/loss"] != rows[0]["train/loss"]
    for name in ("metrics.csv", "labels.csv"):
        assert read_csv(tmp_path / "resumed" / name) == read_csv(tmp_path / "uninterrupted" / name)
