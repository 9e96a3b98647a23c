"""The report on a recording: counts, sizes and orientations by class."""

import json
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from datamodules.io.storage import write_text_atomic
from experiments.particles.extraction import OVERLAY_NAME, REPORT_NAMES
from experiments.particles.orientation import SHAPES
from experiments.particles.statistics import DIAMETER_EDGES, ClassStatistics
from experiments.reporting.figures import create_figure
from experiments.reporting.pages import write_html
from experiments.reporting.tables import Table

MAX_PLOTTED_CLASS_COUNT, BIN_COUNT = 12, 18


def write_particle_report(
    directory: Path, statistics: dict[str, ClassStatistics], pixel_size: float | None
) -> Table:
    summary_file, page_file, figure_file = (directory / name for name in REPORT_NAMES)
    unit, scale = "mm" if pixel_size else "px", pixel_size or 1
    classes = {name: values.summarise(scale) for name, values in statistics.items()}
    write_text_atomic(
        summary_file, json.dumps({"format": 1, "unit": unit, "classes": classes}, indent=2)
    )
    header = [
        "Class",
        "Particles",
        f"Diameter, {unit}: 10%, 50%, 90%",
        "Orientation",
        "Median tilt, °",
        "Mean azimuth, °",
    ]
    rows = [
        [
            name,
            f"{s['count']:,}",
            ", ".join(f"{d:g}" for d in s["diameter_percentiles"]),
            s["orientation"],
            *(str(s.get(key, "-")) for key in ("median_tilt", "mean_azimuth")),
        ]
        for name, s in classes.items()
    ]
    figures, table = [directory / OVERLAY_NAME], Table("Particles", header, rows)
    if names := sorted(statistics, key=lambda name: -statistics[name].count)[
        :MAX_PLOTTED_CLASS_COUNT
    ]:
        with create_figure(figure_file, 3 * len(names), columns=3, size=(4.2, 3.0)) as grid:
            for index, name in enumerate(names):
                _plot_class(grid[3 * index :][:3], name, statistics[name], unit, scale)
        figures.insert(0, figure_file)
    write_html(
        page_file,
        "particles.html",
        title=directory.absolute().name,
        tables=[table],
        figures=figures,
    )
    return table


def _plot_class(
    grid: list[Axes], name: str, statistics: ClassStatistics, unit: str, scale: float
) -> None:
    used = np.flatnonzero(statistics.diameters)
    grid[0].hist(scale * DIAMETER_EDGES[used], BIN_COUNT, weights=statistics.diameters[used])
    grid[0].set(
        title=f"{name}: {statistics.count:,} particles",
        xlabel=f"Equivalent diameter, {unit}",
        ylabel="Particles",
    )
    if is_solid := statistics.shape in SHAPES:
        subject = "nearest face normal" if statistics.shape == "cube" else "axis"
        _plot_angles(
            grid[1], statistics.tilts, statistics.get_uniform_tilts(), f"Tilt of the {subject}, °"
        )
    else:
        grid[1].set_axis_off()
    _plot_angles(
        grid[2],
        statistics.azimuths,
        np.full(180, 1 / 180),
        "Azimuth, °" if is_solid else "In-plane angle, °",
    )


def _plot_angles(axes: Axes, counts: np.ndarray, uniform: np.ndarray, label: str) -> None:
    edges = np.linspace(0, len(counts), BIN_COUNT + 1)
    axes.stairs(counts.reshape(BIN_COUNT, -1).sum(axis=1), edges, fill=True, label="measured")
    axes.stairs(
        counts.sum() * uniform.reshape(BIN_COUNT, -1).sum(axis=1),
        edges,
        color="k",
        lw=1.5,
        label="uniformly random",
    )
    axes.set(xlabel=label, ylabel="Particles")
    axes.legend()
