"""Test accuracy by step, across runs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from datamodules.io.csv_files import read_csv
from experiments.reporting.figures import create_figure
from experiments.reporting.groups import RunGroup

METRIC_NAME = "test/accuracy"
Curve = dict[int, float]  # By step.


def collect_curves(groups: Sequence[RunGroup]) -> dict[str, dict[str, Curve]]:
    """Return the means over seeds, by plot title and then by group."""
    curves: dict[str, dict[str, Curve]] = defaultdict(dict)
    for group in groups:
        values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for directory, config, _ in group.runs:
            if not directory.metrics_file.exists():  # An imported run has no training steps.
                continue
            title = f"{config.dataset} {config.task}, {config.shots}-shot" if config.task else ""
            for row in read_csv(directory.metrics_file):
                if row.get(METRIC_NAME):
                    values[title][int(row["step"])].append(100 * float(row[METRIC_NAME]))
        for title, by_step in values.items():
            curves[title][group.name] = {step: mean(by_step[step]) for step in sorted(by_step)}
    return curves


def plot_accuracy_curves(groups: Sequence[RunGroup], file: Path) -> None:
    if not (curves := collect_curves(groups)):
        return
    with create_figure(file, len(curves)) as grid:
        for axes, (title, by_group) in zip(grid, curves.items(), strict=True):
            for name, curve in by_group.items():
                axes.plot(list(curve), list(curve.values()), "o-", markersize=4, label=name)
            axes.set(title=title, xlabel="Step", ylabel="Test accuracy, %")
            axes.legend()
