"""SLURM launches, simulated by their environment variables."""

import os
import subprocess

import pytest

from experiments import RESHIFT_COMMAND
from tests.cli import TINY_MUVO, build_adapt_arguments, read_result, read_usage_error, run_adapt
from tests.processes import find_free_port


def create_variables(task_count, step_task_count=None, rank=0, job_name="train"):
    """Without `step_task_count`, the variables of a batch script that does not call `srun`."""
    values = {"NTASKS": task_count, "PROCID": rank, "LOCALID": rank, "NODEID": 0, "JOB_ID": 1}
    values |= {"JOB_NAME": job_name, "NODELIST": "127.0.0.1"}
    if step_task_count:
        values |= {"STEP_NUM_TASKS": step_task_count, "STEP_TASKS_PER_NODE": step_task_count}
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


@pytest.mark.parametrize(
    ("variables", "options", "cause"),
    [
        (create_variables(8, 8), [], "needs 1 processes from srun or torchrun, but there are 8"),
        (create_variables(4), ["--nodes=2", "--devices=2"], "needs 4 processes"),
        (create_variables(4, 4), ["--nodes=2", "--devices=2"], "--ntasks-per-node 2`, not 4"),
    ],
)
def test_mismatched_launch_is_rejected(
    dataset, tmp_path, monkeypatch, capsys, variables, options, cause
):
    monkeypatch.setattr(os, "environ", os.environ | variables)
    assert cause in read_usage_error(run_adapt(dataset, tmp_path / "run", *options), capsys)


def test_batch_script_with_many_tasks_runs_one_process(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | create_variables(8))
    assert run_adapt(dataset, tmp_path / "run", "--steps=2", method=TINY_MUVO) == 0


def test_interactive_srun_gives_each_task_its_rank(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER_PORT", str(find_free_port()))
    options = "--steps=2", "--devices=2"
    arguments = build_adapt_arguments(dataset, tmp_path / "run", *options, method=TINY_MUVO)
    command = ["timeout", "90", *RESHIFT_COMMAND, *arguments]
    environments = (os.environ | create_variables(2, 2, rank, "interactive") for rank in (0, 1))
    processes = [subprocess.Popen(command, env=environment) for environment in environments]
    assert [process.wait() for process in processes] == [0, 0]
    assert read_result(tmp_path / "run")["hardware"]["devices"] == 2
