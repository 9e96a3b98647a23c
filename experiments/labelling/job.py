"""Adapt again with the page's answers, as a subprocess and into a new run directory."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from datamodules.errors import InputError
from datamodules.io.storage import find_unused_path, open_atomic, write_text_atomic
from experiments import RESHIFT_COMMAND
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.resolve import serialise_config
from experiments.labelling.workspace import Workspace

MAX_CHANGE_COUNT = 5


def find_latest_run(run: RunDirectory) -> RunDirectory:
    """Follow the runs that the page made from `run`."""
    visited = {run.path}
    while run.successor_file.exists():
        successor = RunDirectory(run.path.parent / os.fsdecode(run.successor_file.read_bytes()))
        if successor.path in visited or not successor.is_finished():
            break
        visited.add((run := successor).path)
    return run


class AdaptationJob:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, path = workspace, workspace.run.path
        if workspace.config.teacher:
            raise InputError(
                f"A distilled run cannot adapt. Label {workspace.config.teacher}, and "
                "distil that again."
            )
        with workspace.answers.lock:
            if not workspace.answers.read():
                raise InputError("Label at least one image first.")
            labels_file = find_unused_path(workspace.answers.path, "used")  # The run's own copy.
            with open_atomic(labels_file) as stream:
                stream.write(workspace.answers.path.read_bytes())
        stem = re.sub(r"-labelled-\d+$", "", path.name)
        paths = (path.with_name(f"{stem}-labelled-{number}") for number in count(1))
        self.run = RunDirectory(next(candidate for candidate in paths if not candidate.exists()))
        self._directory = tempfile.TemporaryDirectory()
        config_file, self._log_file = (
            Path(self._directory.name, name) for name in ("config.yaml", "log")
        )
        config_file.write_text(
            yaml.safe_dump(serialise_config(workspace.config) | {"precision": "auto"}),
            encoding="utf-8",
        )
        options = [f"--config={config_file}", f"--labels={labels_file}", f"--out={self.run.path}"]
        options += [f"--previous={path}"]
        with self._log_file.open("wb") as log:
            environment = os.environ | {"PYTHONUNBUFFERED": "1"}
            self.process = subprocess.Popen(
                [*RESHIFT_COMMAND, "adapt", *options], stdout=log, stderr=log, env=environment
            )

    def get_progress(self) -> dict[str, Any]:
        lines = self._log_file.read_text("utf-8", "replace").strip().splitlines() or ["Starting"]
        config, rounds = self.workspace.config, sum(line.startswith("Round ") for line in lines)
        fraction = min(rounds / (config.rounds + 2), 0.95) if config.spec.has_rounds else None
        return {"message": lines[-1], "fraction": fraction}

    def finish(self) -> tuple[Workspace, list[str]]:
        """Return the new run's workspace, and what changed. Answers given meanwhile carry over."""
        old, new = self.workspace, Workspace(self.run)
        with old.answers.lock:
            new.answers.write(old.answers.read())
            write_text_atomic(old.run.successor_file, self.run.path.name)
        before = {image.path: image.answer for image in old.images}
        pairs = (
            (before.get(image.path, image.answer), image.answer)
            for image in new.images
            if not image.is_given
        )
        changes = Counter(pair for pair in pairs if pair[0] != pair[1])
        lines = [
            f"The new run is {self.run.path}. Labels that the model changed: {changes.total():,}."
        ]
        lines += [
            f"{total:,} from {first} to {second}"
            for (first, second), total in changes.most_common(MAX_CHANGE_COUNT)
        ]
        estimates = old.result.estimated_accuracy, new.result.estimated_accuracy
        if None not in estimates:
            lines.append(
                "Estimated accuracy, unverified: {:.0%} before, {:.0%} now.".format(*estimates)
            )
        return new, lines + [warning.message for warning in new.result.warnings]
