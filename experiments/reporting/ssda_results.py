"""Results on the SSDA benchmarks, beside MuVo's published ones: its tables and Figure 6."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import yaml
from matplotlib.axes import Axes

from datamodules.ssda_tasks import TASKS
from experiments.reporting.figures import create_figure
from experiments.reporting.groups import RunGroup
from experiments.reporting.tables import Table, format_percentage

SELECTION_RULES = {"validation-chosen": "validation_chosen", "last": "test"}
UNIMPLEMENTED_METHODS, PUBLISHED_BUDGET = ["apca"], "ResNet-34, 224 px, in full"


@cache
def _load_published_accuracies() -> dict[str, Any]:
    return yaml.safe_load(files("experiments.reporting").joinpath("published.yaml").read_text())


def get_published_accuracies(group: RunGroup) -> dict[str, float]:
    """The paper's accuracy for this variant, as a fraction, by task."""
    config = group.config
    by_variant = _load_published_accuracies().get(config.dataset, {}).get(config.shots, {})
    by_task = by_variant.get(config.name, {})
    return {task: value / 100 for task, value in by_task.items()}


def get_accuracies(group: RunGroup, rule: str) -> dict[str, dict[int, float]]:
    """By task, and then by seed."""
    accuracies: dict[str, dict[int, float]] = defaultdict(dict)
    for _, config, result in group.runs:
        if config.task and (scores := getattr(result, SELECTION_RULES[rule])):
            accuracies[config.task][config.seed] = scores.accuracy
    return accuracies


def build_task_tables(groups: Sequence[RunGroup]) -> list[Table]:
    sections: dict[tuple[str, int], list[RunGroup]] = defaultdict(list)
    for group in groups:
        sections[group.config.dataset, group.config.shots].append(group)
    tables = []
    for (dataset, shots), members in sections.items():
        finished = {run.config.task for group in members for run in group.runs}
        tasks = [task for task in TASKS[dataset] if task in finished]
        rows = [row for group in members for row in _format_rows(group, tasks)]
        for name in UNIMPLEMENTED_METHODS:
            if published := _load_published_accuracies().get(dataset, {}).get(shots, {}).get(name):
                cells = _format_cells(
                    {task: {0: value / 100} for task, value in published.items()}, tasks
                )
                rows.append([f"{name} (not implemented)", "the paper's", *cells, PUBLISHED_BUDGET])
        title = f"{dataset}, {shots}-shot: accuracy in percent"
        tables.append(Table(title, ["Variant", "Model", *tasks, "Mean", "Budget"], rows))
    return tables


def _format_rows(group: RunGroup, tasks: Sequence[str]) -> list[list[str]]:
    config = group.config
    seeds = " ".join(map(str, sorted({run.config.seed for run in group.runs})))
    budget = (
        f"{config.backbone}, {config.image_size} px, {config.steps:,} steps of "
        f"{config.batch_size}, seeds {seeds}"
    )
    rows = [
        [group.name, f"ours, {rule}", *_format_cells(get_accuracies(group, rule), tasks), budget]
        for rule in SELECTION_RULES
        if get_accuracies(group, rule)
    ]
    if paper := {task: {0: value} for task, value in get_published_accuracies(group).items()}:
        rows.append([group.name, "the paper's", *_format_cells(paper, tasks), PUBLISHED_BUDGET])
    return rows


def _format_cells(values: dict[str, dict[int, float]], tasks: Sequence[str]) -> list[str]:
    """The mean counts only the seeds that ran every task in the table."""
    columns = [values.get(task, {}) for task in tasks]
    complete_seeds = set(columns[0]).intersection(*columns)
    means = [mean(column[seed] for column in columns) for seed in complete_seeds]
    return [format_percentage(v) for v in (*(list(column.values()) for column in columns), means)]


def plot_sensitivity(groups: Sequence[RunGroup], file: Path) -> None:
    """A sweep's runs are named KEY=VALUE, and all sweeps share the run named "published"."""
    centre = [group for group in groups if group.config.name == "published"]
    sweeps: dict[str, list[RunGroup]] = {}
    for group in groups:
        key, separator, _ = (group.config.name or "").partition("=")
        if separator and hasattr(group.config.muvo, key):
            sweeps.setdefault(key, [*centre]).append(group)
    if sweeps:
        with create_figure(file, len(sweeps)) as grid:
            for axes, (key, members) in zip(grid, sweeps.items(), strict=True):
                _plot_sweep(axes, key, members)


def _plot_sweep(axes: Axes, key: str, groups: Sequence[RunGroup]) -> None:
    def get_value(group: RunGroup) -> float:
        return getattr(group.config.muvo, key)

    groups = sorted(groups, key=get_value)
    for task in sorted({str(run.config.task) for group in groups for run in group.runs}):
        for rule in SELECTION_RULES:
            by_value = {get_value(g): get_accuracies(g, rule)[task] for g in groups}
            seeds = {value: list(scores.values()) for value, scores in by_value.items() if scores}
            means, deviations = ([100 * f(v) for v in seeds.values()] for f in (np.mean, np.std))
            axes.errorbar(list(seeds), means, deviations, fmt="o-", label=f"{task}, ours, {rule}")
        published = {get_value(g): get_published_accuracies(g) for g in groups}
        paper = {value: 100 * scores[task] for value, scores in published.items() if task in scores}
        if paper:
            axes.plot(list(paper), list(paper.values()), "ks--", label=f"{task}, the paper's")
    axes.set(xlabel=key.replace("_", " "), ylabel="Test accuracy, %")
    axes.legend()
