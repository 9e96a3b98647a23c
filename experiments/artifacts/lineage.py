"""The runs of one task: a first run, and those that the labelling page adapted from it."""

import os

from experiments.artifacts.run_directory import RunDirectory


def find_successor(run: RunDirectory) -> RunDirectory | None:
    """It may be unfinished."""
    if not run.successor_file.exists():
        return None
    return RunDirectory(run.path.parent / os.fsdecode(run.successor_file.read_bytes()))


def find_latest_run(run: RunDirectory) -> RunDirectory:
    visited = {run.path}
    while (successor := find_successor(run)) and successor.is_finished():
        if successor.path in visited:
            break
        visited.add((run := successor).path)
    return run


def list_earlier_runs(run: RunDirectory) -> list[RunDirectory]:
    """Return them oldest first. Runs are siblings, so a task's directory may move."""
    runs = [run]
    while previous_path := runs[0].read_config().previous:
        previous = RunDirectory(run.path.parent / previous_path.name)
        successor = find_successor(previous)
        is_linked = successor is not None and successor.path == runs[0].path
        if not (is_linked and previous.is_finished()) or any(r.path == previous.path for r in runs):
            break
        runs.insert(0, previous)
    return runs[:-1]
