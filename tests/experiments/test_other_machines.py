"""Hardware and settings that the test machine lacks, simulated."""

import shutil

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from datamodules.concurrency import get_available_cpu_count, get_compute_thread_count
from experiments import hardware
from experiments.cli.main import main
from experiments.models import int8
from experiments.models.encoders import Encoder
from tests.cli import TINY_AUTO, build_adapt_arguments, read_result, run_adapt, run_with_callbacks
from tests.experiments.test_distill import build_arguments


def test_an_old_cuda_driver_does_not_stop_the_cpu(dataset, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_rng_state", fail)
    assert run_adapt(dataset, tmp_path / "run", "--accelerator=cpu", method=TINY_AUTO) == 0
    assert main(["predict", f"{tmp_path}/run", f"{dataset}/test", f"--out={tmp_path}/a.csv"]) == 0


def test_an_int8_run_continues_on_a_cpu_without_int8(auto_run, tmp_path, monkeypatch):
    run = shutil.copytree(auto_run[1], tmp_path / "run")
    config = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(config.replace("precision: '32'", "precision: int8"))
    for module in (hardware, int8):
        monkeypatch.setattr(module, "has_fast_int8", lambda: False)
    assert main(build_arguments(run, tmp_path / "small")) == 0
    options = [f"--previous={run}", "--precision=auto"]
    assert run_adapt(auto_run[0], tmp_path / "again", *options, method=TINY_AUTO) == 0
    assert read_result(tmp_path / "again")["hardware"]["precision"] == "32"


@pytest.mark.parametrize(("value", "expected"), [("2,1", 2), (" 3 ", 3), ("", None), ("0", None)])
def test_thread_count_follows_openmp(monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert get_compute_thread_count() == (expected or get_available_cpu_count())


def test_a_callers_fp32_precision_is_restored(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "ieee")
    with hardware.disable_tf32():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    cudnn = torch.backends.cudnn
    assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("tf32", "ieee")


def test_a_gpu_out_of_memory_error_is_one_message(dataset, tmp_path, capsys):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    arguments = build_adapt_arguments(dataset, tmp_path / "run", method=TINY_AUTO)
    assert run_with_callbacks(arguments, LambdaCallback(on_train_batch_start=fail)) == 1
    assert "Reduce --batch-size" in capsys.readouterr().err


def test_a_students_batches_are_sized_for_its_input(auto_run, tmp_path, monkeypatch):
    batch_sizes, forward = [], Encoder.forward

    def record_batch(self, images):
        if self.size == 128 and not torch.is_grad_enabled():
            batch_sizes.append(len(images))
        return forward(self, images)

    monkeypatch.setattr(Encoder, "forward", record_batch)
    arguments = build_arguments(auto_run[1], tmp_path / "small")
    assert main([*arguments, "--backbone=test_resnet@128", "--steps=1"]) == 0
    assert max(batch_sizes) == 16


def test_help_shows_the_defaults_that_apply(capsys):
    with pytest.raises(SystemExit):
        main(["adapt", "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "stage (default: auto; false for peerreview" in text
    assert "(default: 240; 48 for peerreview; 24 for muvo, source-only; 32 for distill)" in text
