import signal

import pytest
import torch

from experiments.deploy.predict import predict
from experiments.methods.domain_gap import DomainGapStage
from muvo import MuvoModule
from tests.cli import TINY_AUTO, build_adapt_arguments, read_result, record_steps
from tests.helpers import read_csv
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


def test_network_that_disagrees_with_the_frozen_backbones_is_dropped(
    create_arguments, tmp_path, monkeypatch
):
    record_steps(create_arguments("expected", "--fine-tune=false"))
    monkeypatch.setattr(DomainGapStage, "is_required", staticmethod(lambda *_: True))
    monkeypatch.setattr(MuvoModule, "forward", lambda _, images: torch.zeros(len(images), 3))
    assert record_steps(create_arguments("run", "--fine-tune=auto")) == [*PROBE_STEPS, *range(16)]
    assert "which looked worse" in read_result(tmp_path / "run")["selection"]
    assert read_csv(tmp_path / "run/labels.csv") == read_csv(tmp_path / "expected/labels.csv")
