"""Adapt again with the page's answers, as a subprocess and into a new run directory.

The job's state is in files, so it outlasts a reload and a restart of the server.
"""

import os
import re
import shutil
import subprocess
from itertools import count
from typing import Any

import yaml

from datamodules.errors import InputError
from datamodules.io.storage import find_unused_path, open_atomic, write_text_atomic
from experiments import RESHIFT_COMMAND
from experiments.artifacts.lineage import find_successor
from experiments.artifacts.run_directory import RunDirectory, lock_directory
from experiments.config.resolve import serialise_config
from experiments.labelling.task import Task


class AdaptationJob:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.process: subprocess.Popen[bytes] | None = None

    def is_running(self) -> bool:
        if self.process and self.process.poll() is None:
            return True
        successor = find_successor(self.task.runs[-1])
        return successor is not None and _is_locked(successor)

    def get_progress(self) -> dict[str, Any]:
        is_running = self.is_running()  # Before the refresh, so that a finish is never missed.
        self.task.refresh_runs()
        run = self.task.runs[-1]
        progress = {"latestRun": len(self.task.runs) - 1, "isLatestFinished": run.is_finished()}
        if find_successor(run) is None:
            return progress | {
                "isRunning": not run.is_finished() and _is_locked(run),
                "message": "",
            }
        log = run.log_file.read_text("utf-8", "replace") if run.log_file.exists() else ""
        message = log.strip().rpartition("\n")[2].replace("`", "")
        if not is_running:
            cause = message.removeprefix("reshift: ") if message.startswith("reshift: ") else ""
            cause = cause or f"It stopped early. The log is {run.log_file}."
            message = f"The last adaptation did not finish, and your answers are kept. {cause}"
        return progress | {"isRunning": is_running, "message": message or "Starting"}

    def start(self) -> None:
        """Hold the answer file's lock."""
        self.task.refresh_runs()
        run, store = self.task.runs[-1], self.task.store
        if self.task.config.teacher:
            raise InputError(
                f"A distilled run cannot adapt. Label {self.task.config.teacher}, and distil that."
            )
        if self.task.config.checkpoint:
            raise InputError("An imported run cannot adapt. Pass answers.csv to your own training.")
        if not run.is_finished():
            raise InputError("The first run has not finished. Your answers are kept until it has.")
        if self.is_running():
            return
        renames = store.read_renames()
        has_renames = any(name != new_name for name, new_name in renames.items())
        if not (store.file.read() or has_renames):
            raise InputError("Label at least one image first.")
        values = serialise_config(self.task.config)
        values |= {
            "precision": "auto",
            "previous": str(run.path),
            "labels": None,
            "rename_classes": None,
        }
        if store.file.read():  # Each run gets its own copies, which later answers leave alone.
            labels_file = find_unused_path(store.file.path, "used")
            with open_atomic(labels_file) as stream:
                stream.write(store.file.path.read_bytes())
            values["labels"] = str(labels_file)
        if has_renames:
            renames_file = find_unused_path(self.task.runs[0].renames_file, "used")
            store.write_renames(renames, renames_file)
            values["rename_classes"] = str(renames_file)
        successor, config_file = self._claim_successor(run), run.path / ".adapt-again.yaml"
        write_text_atomic(config_file, yaml.safe_dump(values))
        with run.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*RESHIFT_COMMAND, "adapt", f"--config={config_file}", f"--out={successor.path}"],
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
            )

    def _claim_successor(self, run: RunDirectory) -> RunDirectory:
        """An unfinished earlier attempt had other answers, and is replaced."""
        stub = find_successor(run)
        if stub and stub.inputs_file.exists() and not stub.answers_file.exists():
            shutil.rmtree(stub.path)
        stem = re.sub(r"-labelled-\d+$", "", run.path.name)
        paths = (run.path.with_name(f"{stem}-labelled-{number}") for number in count(1))
        successor = RunDirectory(next(path for path in paths if not path.exists()))
        write_text_atomic(run.successor_file, successor.path.name)
        return successor

    def stop(self) -> None:
        if self.process:
            self.process.terminate()


def _is_locked(run: RunDirectory) -> bool:
    """A run takes the lock before it writes inputs.json, so this cannot keep it from starting."""
    if not run.inputs_file.exists():
        return False
    try:
        with lock_directory(run.path):
            return False
    except InputError:
        return True
