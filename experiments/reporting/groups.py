"""Finished runs, grouped so that a group's runs differ only in their seed and standard task."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from datamodules.errors import InputError
from experiments.artifacts.result import RunResult
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.resolve import flatten_config, serialise_config
from experiments.config.schema import RESUME_IGNORED_KEYS, RunConfig


class Run(NamedTuple):
    directory: RunDirectory
    config: RunConfig
    result: RunResult


class RunGroup(NamedTuple):
    name: str
    runs: list[Run]

    @property
    def config(self) -> RunConfig:
        return self.runs[0].config

    @property
    def results(self) -> list[RunResult]:
        return [run.result for run in self.runs]


def load_groups(paths: Sequence[Path]) -> list[RunGroup]:
    members: dict[str, list[Run]] = defaultdict(list)
    for directory in _find_finished_runs(paths):
        config = directory.read_config()
        varying = RESUME_IGNORED_KEYS | {"seed", "task"}
        values = flatten_config(serialise_config(config))
        shared = {key: value for key, value in values.items() if key not in varying}
        images = {} if config.task else directory.read_fingerprints()
        key = json.dumps([shared, config.name, images])
        members[key].append(Run(directory, config, directory.read_result()))

    def get_group_key(config: RunConfig) -> tuple[str, object]:
        return get_variant_name(config), config.task and (config.dataset, config.shots)

    keys = [get_group_key(runs[0].config) for runs in members.values()]
    groups = []
    for label, runs in zip(keys, members.values(), strict=True):
        suffix = f" ({runs[0].directory.path})" if keys.count(label) > 1 else ""
        groups.append(RunGroup(label[0] + suffix, runs))
    return groups


def get_variant_name(config: RunConfig) -> str:
    review = config.review
    if config.name:
        return config.name
    if config.spec.freezes_backbone and config.rounds == 0:
        return f"{config.method}, source only"
    if config.spec.freezes_backbone or not config.spec.has_rounds:
        return ", ".join(filter(None, (config.method, config.preset)))
    if config.rounds == 0:
        return "source only"
    if review.reviewer == "accept-all":
        return "confidence only"
    embedding = "t-SNE" if review.embedding == "tsne" else "ivis"
    return f"{embedding}, {review.radius}" + (", features" if review.view == "features" else "")


def _find_finished_runs(paths: Sequence[Path]) -> list[RunDirectory]:
    runs: dict[Path, RunDirectory] = {}
    for path in paths:
        directories = [RunDirectory(file.parent) for file in sorted(path.rglob("inputs.json"))]
        finished = {run.path.resolve(): run for run in directories if run.is_finished()}
        if not finished:
            raise InputError(f"There is no finished run in {path}. Check the path, or finish it.")
        runs |= finished
    return list(runs.values())
