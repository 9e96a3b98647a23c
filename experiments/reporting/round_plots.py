"""Metrics by round, for one run and across runs: the paper's Figures 4, 5 and 7 to 10."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from experiments.artifacts.result import RoundResult, RunResult
from experiments.reporting.figures import create_figure, format_round_axes
from experiments.reporting.groups import RunGroup

Rounds = Sequence[RoundResult]
MAX_CLASS_COUNT = 3


def plot_run_rounds(rounds: Rounds, pool_size: int, classes: list[str], directory: Path) -> None:
    if any(record.review for record in rounds):
        with create_figure(directory / "accepted.png") as (axes,):
            _plot_accepted(axes, rounds, pool_size, "Pseudo-labels for training, by round")
    if rounds[0].test and len(rounds) > 1:
        with create_figure(directory / "scores.png") as (axes,):
            _plot_scores(axes, rounds, classes)


def _plot_accepted(axes: Axes, rounds: Rounds, pool_size: int, title: str) -> None:
    reviews = [record.review for record in rounds if record.review]
    indices = np.arange(len(reviews))
    accepted = np.array([review["accepted"] for review in reviews]) / pool_size
    if "accepted_right" in reviews[0]:
        correct = np.array([review["accepted_right"] for review in reviews]) / pool_size
        axes.bar(indices, correct, color="tab:green", label="correct")
        tops = axes.bar(indices, accepted - correct, bottom=correct, color="k", label="incorrect")
        percentages = [f"{r / a:.0%}" if a else "" for r, a in zip(correct, accepted, strict=True)]
        axes.bar_label(tops, percentages, fontsize="x-small", padding=2)
    else:
        axes.bar(indices, accepted)
    axes.set_ylim(0, 1.12 * accepted.max() or 1)
    format_round_axes(axes, "Fraction of the pool", title)


def _plot_scores(axes: Axes, rounds: Rounds, classes: Sequence[str]) -> None:
    axes.plot([r.test.accuracy for r in rounds if r.test], "ko-", label="accuracy", zorder=3)
    for name, style in (("precision", "--"), ("recall", ":")):
        values = np.array([getattr(record.test, name) for record in rounds])
        if len(classes) > MAX_CLASS_COUNT:
            axes.plot(values.mean(axis=1), style, label=f"mean {name}")
            continue
        for label, curve in enumerate(values.T):
            axes.plot(curve, style, color=f"C{label}", label=f"{name}, {classes[label]}")
    format_round_axes(axes, "On the test images", "Accuracy, precision and recall")


def plot_round_comparison(groups: Sequence[RunGroup], directory: Path) -> None:
    reviewed = [group for group in groups if group.results[0].rounds[0].review]
    tested = [group for group in groups if group.results[0].test]
    if reviewed:
        with create_figure(directory / "accepted.png", len(reviewed)) as grid:
            for axes, group in zip(grid, reviewed, strict=True):
                first = group.results[0]
                title = f"{group.name}, seed {first.seed}"
                _plot_accepted(axes, first.rounds, first.images["pool"], title)
        with create_figure(directory / "accumulated.png") as (axes,):
            _plot_means(axes, reviewed, _get_accepted_fractions)
            format_round_axes(axes, "Fraction of the pool", "Accepted so far, mean over seeds")
    if tested:
        with create_figure(directory / "variants.png") as (axes,):
            _plot_means(axes, tested, _get_accuracies)
            format_round_axes(axes, "Test accuracy", "Variants, mean over seeds")
        with create_figure(directory / "seeds.png", len(tested)) as grid:
            for axes, group in zip(grid, tested, strict=True):
                for result in group.results:
                    axes.plot(_get_accuracies(result), "o-", label=f"seed {result.seed}")
                axes.sharey(grid[0])
                format_round_axes(axes, "Test accuracy", group.name)


def _get_accuracies(result: RunResult) -> list[float]:
    return [record.test.accuracy for record in result.rounds if record.test]


def _get_accepted_fractions(result: RunResult) -> list[float]:
    unlabelled_count = result.images["pool"] - result.labels["given"]
    reviews = [record.review for record in result.rounds if record.review]
    return [(unlabelled_count - review["open"]) / result.images["pool"] for review in reviews]


def _plot_means(axes: Axes, groups: list[RunGroup], get_curve: Callable[..., list[float]]) -> None:
    for group in groups:
        curves = [get_curve(result) for result in group.results]
        # A run that ended early keeps its last value.
        length = max(map(len, curves))
        values = np.array([np.pad(c, (0, length - len(c)), mode="edge") for c in curves])
        (line,) = axes.plot(values.mean(axis=0), "o-", markersize=4, label=group.name)
        low, high = values.min(axis=0), values.max(axis=0)
        axes.fill_between(range(length), low, high, color=line.get_color(), alpha=0.15, lw=0)
