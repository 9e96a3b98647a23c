"""Figure creation, and the training curves."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from datamodules.io.storage import open_atomic

FRACTION_METRICS = ["test/accuracy", "validation/accuracy"]
FRACTION_METRICS += ["train/confident_share", "train/class_balance"]


@contextmanager
def create_figure(
    file: Path,
    count: int = 1,
    columns: int = 2,
    size: tuple[float, float] = (6.4, 4.2),
    with_svg: bool = False,
) -> Iterator[list[Axes]]:
    columns = min(count, columns)
    rows = ceil(count / columns)
    # Class names that contain dollar signs must not be parsed as mathtext.
    style = matplotlib.rc_context({"text.parse_math": False, "legend.fontsize": "small"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # For non-Latin names.
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        with open_atomic(file) as stream:
            figure.savefig(stream, format="png", dpi=100)
        if with_svg:
            with open_atomic(file.with_suffix(".svg")) as stream:
                figure.savefig(stream, format="svg")


def format_round_axes(axes: Axes, label: str, title: str) -> None:
    """Format axes that have rounds on x and a fraction on y."""
    axes.set(xlabel="Round", ylabel=label, title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend()


def plot_curves(rows: Sequence[dict[str, float]], file: Path) -> None:
    keys = dict.fromkeys(name for row in rows for name in row)
    losses = [name for name in keys if name.startswith("train/") and name not in FRACTION_METRICS]
    fractions = [name for name in FRACTION_METRICS if name in keys]
    groups = {"Weighted loss terms": losses} | ({"Fractions": fractions} if fractions else {})
    with create_figure(file, len(groups)) as grid:
        for axes, (title, names) in zip(grid, groups.items(), strict=True):
            for name in names:
                steps, values = zip(*((r["step"], r[name]) for r in rows if name in r), strict=True)
                axes.plot(steps, values, ".-", label=name.removeprefix("train/"))
            axes.set(title=title, xlabel="Step")
            axes.legend()
