"""Time a job in a process of its own, which isolates its start-up and peak memory.

A child's peak memory starts at its parent's, so this module and its callers import no torch.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from experiments import PYTHON_COMMAND
from experiments.cli.process_setup import configure_process


class Measurement(NamedTuple):
    seconds: float
    gigabytes: float  # Of the host's memory, at the peak.
    value: float = float("nan")  # What a function returned.


def measure_command(command: list[Any], cache: Path | None = None, status: int = 0) -> Measurement:
    environment = os.environ | ({"RESHIFT_CACHE": str(cache)} if cache else {})
    arguments, start_time = list(map(str, command)), time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(arguments, env=environment, stdout=log, stderr=log)
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start_time
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode != status:
            log.seek(0)
            raise SystemExit(f"{log.read()[-2000:]}\nCommand failed: {' '.join(arguments)}")
    return Measurement(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def measure_function(name: str, *arguments: object, cache: Path | None = None) -> Measurement:
    """`name` is a function's dotted name, relative to this package."""
    with tempfile.NamedTemporaryFile() as result_file:
        call = json.dumps([name, arguments, result_file.name], default=str)
        measurement = measure_command([*PYTHON_COMMAND, __name__, call], cache)
        return measurement._replace(value=float(result_file.read()))


def _call_function(name: str, arguments: list[object], result_file: str) -> None:
    module, _, member = name.rpartition(".")
    if not module.startswith("baseline"):
        configure_process()
    value = getattr(import_module(f"{__package__}.{module}"), member)(*arguments)
    Path(result_file).write_text(str(value), encoding="utf-8")


if __name__ == "__main__":
    _call_function(*json.loads(sys.argv[1]))
