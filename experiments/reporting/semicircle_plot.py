"""A round's embedding with its semicircles: the paper's Figures 3 and 6."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Wedge

from experiments.reporting.figures import create_figure
from peerreview.config import UNLABELLED
from peerreview.review import ReviewResult
from peerreview.semicircles.geometry import Semicircles

MAX_PANEL_COUNT = 4


def plot_semicircles(
    review: ReviewResult, true_labels: np.ndarray, classes: list[str], round_index: int, file: Path
) -> None:
    """Draw one panel per class, or a single panel if there are many classes."""
    is_comparable = (true_labels != UNLABELLED) & (review.proposed != UNLABELLED)
    incorrect = is_comparable & (review.proposed != true_labels)
    per_class = len(classes) <= MAX_PANEL_COUNT
    count, size = (len(classes), (6.0, 6.0)) if per_class else (1, (9.0, 9.0))
    with create_figure(file, count, size=size) as grid:
        for label, axes in enumerate(grid):
            if per_class:
                _plot_one_class(axes, review, incorrect, label)
            else:
                _plot_all_classes(axes, review, incorrect)
            subject = classes[label] if per_class else "a colour for each class"
            axes.set(title=f"Round {round_index}, attempt {review.attempt_count}: {subject}")
            axes.set(xticks=[], yticks=[])
            axes.set_aspect("equal", adjustable="datalim")
        handles = grid[0].get_legend_handles_labels()
        grid[0].figure.legend(*handles, loc="outside lower center", ncols=4, markerscale=2)


def _plot_one_class(axes: Axes, review: ReviewResult, incorrect: np.ndarray, label: int) -> None:
    accepted, points, semicircles = review.decision
    assert points is not None and semicircles is not None
    trained, proposed = review.labels == label, review.proposed == label
    for mask, colour, marker, size, name in (
        (~trained & ~proposed, "0.8", ".", 3, "other images"),
        (trained, "navy", ".", 6, "training images"),
        (proposed & ~accepted & ~incorrect, "tab:cyan", ".", 3, "proposed"),
        (proposed & ~accepted & incorrect, "0.35", "x", 3, "proposed, incorrect"),
        (proposed & accepted & ~incorrect, "tab:red", ".", 3, "accepted"),
        (proposed & accepted & incorrect, "darkorange", "x", 3, "accepted, incorrect"),
    ):
        if mask.any() or marker != "x" or incorrect.any():
            axes.plot(*points[mask].T, marker, color=colour, ms=size, mew=0.5, label=name)
    others = [other for other in range(len(semicircles.radii)) if other != label]
    _draw_semicircle(axes, semicircles, label, "tab:green", "acceptance")
    for other in others:
        _draw_semicircle(axes, semicircles, other, "tab:red", "rejection" * (other == others[0]))


def _plot_all_classes(axes: Axes, review: ReviewResult, incorrect: np.ndarray) -> None:
    accepted, points, semicircles = review.decision
    assert points is not None and semicircles is not None
    palette = colormaps["tab20"](np.arange(len(semicircles.radii)) % 20)
    trained, proposed = review.labels != UNLABELLED, review.proposed != UNLABELLED
    layers: list[tuple[np.ndarray, str, dict[str, Any]]] = [
        (~trained & ~proposed, "not confident", {"s": 4, "c": "0.8"}),
        (trained, "training images", {"s": 30, "c": palette[review.labels[trained]]}),
        (proposed, "proposed", {"s": 6, "c": palette[review.proposed[proposed]]}),
        (accepted, "accepted", {"s": 30, "c": "none", "edgecolors": "black", "lw": 0.4}),
        (incorrect, "incorrect", {"s": 14, "c": "black", "marker": "x", "lw": 0.5}),
    ]
    for mask, name, style in layers:
        if mask.any():
            axes.scatter(points[mask, 0], points[mask, 1], label=name, **style)
    for label, colour in enumerate(palette):
        _draw_semicircle(axes, semicircles, label, tuple(colour), "")


def _draw_semicircle(axes: Axes, regions: Semicircles, label: int, colour: Any, name: str) -> None:
    (x, y), shift = regions.centres[label], regions.shifts[label]
    angle = np.degrees(np.arctan2(shift[1], shift[0]))
    half_angle = 90 if shift.any() else 180
    region = Wedge((x, y), regions.radii[label], angle - half_angle, angle + half_angle)
    region.set(facecolor=(colour, 0.15), edgecolor=colour, zorder=3, label=name)
    axes.add_patch(region)
    axes.annotate("", (x + shift[0], y + shift[1]), (x, y), arrowprops={"arrowstyle": "->"})
