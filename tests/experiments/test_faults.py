import errno
import shutil
import signal
from pathlib import Path

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from experiments.artifacts.tensor_files import is_valid_archive
from tests.cli import (
    build_adapt_arguments,
    have_equal_weights,
    load_checkpoint,
    read_usage_error,
    record_steps,
    run_adapt,
    run_with_callbacks,
)
from tests.processes import CliProcess, interrupt_run


@pytest.fixture(scope="module")
def interrupted_template(peer_review_run, tmp_path_factory):
    run = tmp_path_factory.mktemp("stopped")
    interrupt_run(build_adapt_arguments(peer_review_run[0], run), 40, signal.SIGKILL)
    return run


@pytest.fixture
def interrupted_run(interrupted_template, tmp_path):
    return shutil.copytree(interrupted_template, tmp_path / "run")


def flip_byte(file):
    contents = bytearray(file.read_bytes())
    contents[len(contents) // 2] ^= 0xFF
    file.write_bytes(contents)


@pytest.mark.parametrize("corrupt", [flip_byte, Path.unlink, lambda file: file.write_bytes(b"PK")])
def test_corrupt_checkpoint_falls_back_to_the_backup(
    peer_review_run, interrupted_run, capsys, corrupt
):
    corrupt(interrupted_run / "checkpoints/last.ckpt")
    expected_step = torch.load(interrupted_run / "checkpoints/previous.ckpt")["global_step"]
    steps = record_steps(build_adapt_arguments(peer_review_run[0], interrupted_run))
    assert steps == list(range(expected_step, 90)) and expected_step > 0
    assert "previous.ckpt" in capsys.readouterr().out
    assert have_equal_weights(peer_review_run[1], interrupted_run)


def test_resume_without_a_valid_checkpoint_is_rejected(peer_review_run, interrupted_run, capsys):
    for file in interrupted_run.glob("checkpoints/*.ckpt"):
        flip_byte(file)
    assert "last.ckpt is corrupt" in read_usage_error(
        run_adapt(peer_review_run[0], interrupted_run), capsys
    )


def test_full_disk_preserves_the_checkpoint(peer_review_run, interrupted_run, tmp_path):
    last = interrupted_run / "checkpoints/last.ckpt"
    before, errors = last.read_bytes(), tmp_path / "errors"
    arguments = build_adapt_arguments(peer_review_run[0], interrupted_run)
    assert CliProcess(arguments, max_file_bytes=len(before) // 2, stderr_file=errors).wait() == 1
    (message,) = errors.read_text().splitlines()
    assert "File too large" in message and "last.ckpt" in message
    assert last.read_bytes() == before
    assert not list(interrupted_run.rglob("*.partial"))


def test_unwritable_directory_is_reported(peer_review_run, interrupted_run, capsys, monkeypatch):
    # Permission bits would not stop root, as whom tests often run.
    real_open = Path.open

    def open_read_only(path, mode="r", *rest, **options):
        if "w" in mode and path.parent.name == "checkpoints":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real_open(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", open_read_only)
    assert "last.ckpt cannot be used: Permission" in read_usage_error(
        run_adapt(peer_review_run[0], interrupted_run), capsys
    )
    assert is_valid_archive(interrupted_run / "checkpoints/last.ckpt")


@pytest.mark.parametrize("cause", ["train/loss is nan", "head.bias is not finite"])
def test_non_finite_loss_preserves_checkpoint(peer_review_run, interrupted_run, capsys, cause):
    def inject_nan(trainer, module, *_):
        if "loss" in cause or trainer.is_last_batch:
            module.head.bias.data.fill_(torch.nan)

    arguments = build_adapt_arguments(peer_review_run[0], interrupted_run)
    status = run_with_callbacks(arguments, LambdaCallback(on_train_batch_end=inject_nan))
    message = read_usage_error(status, capsys)
    assert f"{cause} at step 82" in message
    assert "--training.learning-rate (currently 0.01)" in message
    assert all(
        value.isfinite().all() for value in load_checkpoint(interrupted_run)["state_dict"].values()
    )
