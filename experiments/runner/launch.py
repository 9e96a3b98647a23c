"""Start a run from a process that continues afterwards: a sweep, or a user's script."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import yaml
from rich.console import Console

from datamodules.errors import InputError
from datamodules.framework import pl
from experiments import RESHIFT_COMMAND
from experiments.artifacts.result import RunResult
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.resolve import expand_path, serialise_config
from experiments.config.schema import RunConfig
from experiments.reporting.summary import format_result_summary
from experiments.runner.adapt import run_adaptation


def launch_run(config: RunConfig, output_directory: Path, console: Console) -> RunResult:
    """A DDP run gets a subprocess, because Lightning repeats the whole command for each rank.

    So does a run in a program whose components are those of the `lightning` distribution.
    """
    run = RunDirectory(expand_path(output_directory))
    if config.world_size == 1 and pl.__name__ == "pytorch_lightning":
        run_adaptation(config, run.path, console)
        console.print(format_result_summary(run))
        return run.read_result()
    return run_in_subprocess(config, run, console.quiet)


def run_in_subprocess(
    config: RunConfig, run: RunDirectory, quiet: bool, variables: Mapping[str, str] = {}
) -> RunResult:
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "config.yaml")
        file.write_text(yaml.safe_dump(serialise_config(config)), encoding="utf-8")
        command = [*RESHIFT_COMMAND, "adapt", f"--config={file}", f"--out={run.path}"]
        stdout = subprocess.DEVNULL if quiet else None
        process = subprocess.run(
            command,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **variables},
        )
    if process.returncode == 2:
        raise InputError(process.stderr.rpartition("reshift: ")[2].strip())
    if process.returncode:
        raise ChildProcessError(f"The run exited with {process.returncode}: {process.stderr}")
    return run.read_result()
