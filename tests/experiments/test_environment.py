"""Devices, the cache, and what wandb records."""

import os
import stat
import subprocess
from pathlib import Path

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from datamodules.io import storage
from experiments.cli.main import main
from experiments.hardware import format_device_summary, select_accelerator
from tests.cli import (
    TINY_AUTO,
    TINY_MUVO,
    build_adapt_arguments,
    read_usage_error,
    run_adapt,
    run_with_callbacks,
)
from tests.processes import CliProcess


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RESHIFT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_device_is_named_and_an_absent_one_is_rejected(dataset, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    for name in ("cuda", "mps"):
        status = run_adapt(dataset, tmp_path / "run", f"--accelerator={name}", method=TINY_AUTO)
        assert f"--accelerator {name} is unavailable" in read_usage_error(status, capsys)
    assert run_adapt(dataset, tmp_path / "run", "--accelerator=auto", method=TINY_AUTO) == 0
    assert "Device: cpu, precision 32." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("capability", "expected"),
    [((6, 1), "cpu"), ((7, 0), "cpu"), ((7, 5), "cuda"), ((8, 9), "cuda"), ((13, 0), "cuda")],
)
def test_gpu_is_used_only_if_torch_has_kernels_for_it(monkeypatch, capability, expected):
    architectures = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_120", "compute_120"]
    values = {"is_available": True, "device_count": 1, "get_device_name": "GPU"}
    values |= {"get_device_capability": capability, "get_arch_list": architectures}
    for name, value in values.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert select_accelerator() == expected
    assert ("no kernels for the GPU" in format_device_summary(expected, "32")) == (
        expected == "cpu"
    )


def test_training_disables_tf32_and_passes_safe_path_to_other_ranks(dataset, tmp_path):
    states = []

    def record_state(*_):
        states.append((torch.backends.cudnn.allow_tf32, os.environ.get("PYTHONSAFEPATH")))

    arguments = build_adapt_arguments(dataset, tmp_path / "run", "--steps=1", method=TINY_MUVO)
    assert run_with_callbacks(arguments, LambdaCallback(on_train_batch_start=record_state)) == 0
    assert states == [(False, "1")] and torch.backends.cudnn.allow_tf32


def test_atomic_write_synchronises_the_directory(tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: modes.append(os.fstat(descriptor).st_mode))
    storage.write_text_atomic(tmp_path / "a", "text")
    assert list(map(stat.S_ISDIR, modes)) == [False, True]


def test_hosts_share_no_database_on_a_network_file_system(cache, tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw 0 0\nserver:/a {tmp_path} nfs4 rw 0 0\n")
    monkeypatch.setattr(storage, "MOUNT_TABLE", tmp_path / "mounts")
    for host in ("first", "second"):
        monkeypatch.setattr(storage.socket, "gethostname", lambda host=host: host)
        assert storage.create_private_cache("features") == cache / f"features/host-{host}"


def test_cache_is_private_and_can_be_pruned(cache, dataset, tmp_path, capsys):
    (cache / "images").mkdir(0o755, parents=True)  # As the release left it.
    assert run_adapt(dataset, tmp_path / "run", method=TINY_AUTO) == 0
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.iterdir()} == {0o700}
    (cache / "notes.txt").write_text("not reshift's")

    def list_suffixes():
        return {path.suffix for path in cache.rglob("*.*")} - {".lock"}

    for file in cache.glob("features/*"):
        os.utime(file, (0, 0))
    assert main(["cache"]) == 0
    assert "kB  images" in capsys.readouterr().out
    assert list_suffixes() == {".uint8", ".progress", ".sqlite", ".txt"}
    assert main(["cache", "--prune", "--older-than=30"]) == 0
    assert list_suffixes() == {".uint8", ".progress", ".txt"}
    assert main(["cache", "--prune"]) == 0
    assert list_suffixes() == {".txt"}


def test_wandb_records_nothing_of_the_working_directory(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_SAVE_CODE", "true")
    Path("notes.txt").write_text("committed")
    identity = "-c user.name=test -c user.email=test@example.invalid"
    for command in ("init", "remote add origin private-remote", "add notes.txt", "commit -m a"):
        subprocess.run(f"git {identity} {command}".split(), check=True, capture_output=True)
    Path("notes.txt").write_text("private-change")
    arguments = build_adapt_arguments(
        dataset, tmp_path / "run", "--wandb=offline", method=TINY_AUTO
    )
    process = CliProcess(arguments)
    assert process.wait() == 0
    files = [file for file in tmp_path.glob("run/wandb/**/*") if file.is_file()]
    assert any(file.suffix == ".wandb" for file in files)
    assert [file for file in files if b"private-" in file.read_bytes()] == []
