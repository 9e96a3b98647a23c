"""The report on a recording: counts, sizes, speeds, positions and orientations by class."""

import numpy as np
from matplotlib.axes import Axes

from experiments.particles.analysis import get_shape
from experiments.particles.orientation import SHAPES, sample_uniform_tilts
from experiments.particles.output_directory import ParticleDirectory
from experiments.particles.results import Results
from experiments.particles.statistics import Estimate
from experiments.particles.summary import ClassSummary, Summary
from experiments.reporting.figures import create_figure
from experiments.reporting.pages import write_html
from experiments.reporting.tables import Table

MAX_PLOTTED_CLASS_COUNT = 12
BIN_COUNT = 18
PANEL_COUNT = 6  # For each class.
MAX_POINT_COUNT = 2000


def _format_estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    bounds = "" if estimate.interval is None else " ({:g} to {:g})".format(*estimate.interval)
    return f"{estimate.value:g}{bounds}"


def _format_angle(value: float | None, interval: tuple[float, float] | None) -> str:
    return "-" if value is None else _format_estimate(Estimate(value=value, interval=interval))


def _list_class_cells(values: ClassSummary, summary: Summary) -> dict[str, str]:
    unit, p_value = summary.unit, values.orientation_p_value
    count_name = "Particles" if summary.tracking.status == "reliable" else "Detections"
    return {
        count_name: f"{values.count:,}",
        "Percentage": _format_estimate(values.fraction.scale(100)),
        "In a frame": _format_estimate(values.count_per_frame),
        f"Concentration, 1/{unit}²": _format_estimate(values.concentration),
        f"Median diameter, {unit}": _format_estimate(values.median_diameter),
        "Its 10th, 50th and 90th percentile": ", ".join(
            f"{d:g}" for d in values.diameter_percentiles
        ),
        f"Median speed, {summary.speed_unit}": _format_estimate(values.median_speed),
        f"Median x, {unit}": _format_estimate(values.median_x),
        f"Median y, {unit}": _format_estimate(values.median_y),
        "Orientation": values.orientation + ("" if p_value is None else f", p = {p_value:g}"),
        "Median tilt, °": _format_angle(values.median_tilt, values.median_tilt_interval),
        "Mean azimuth, °": _format_angle(values.mean_azimuth, values.mean_azimuth_interval),
    }


def build_class_table(summary: Summary) -> Table:
    columns = [_list_class_cells(values, summary) for values in summary.classes.values()]
    names = list(columns[0]) if columns else []
    rows = [[name, *(cells[name] for cells in columns)] for name in names]
    return Table("Particles, with 95% intervals", ["Class", *summary.classes], rows)


def _build_method_table(summary: Summary) -> Table:
    tracking, touching = summary.tracking, summary.touching
    values: dict[str, object] = {
        "Frames": f"{summary.frame_count:,}",
        "Tracking": tracking.status.replace("_", " "),
        "Link score, where chance is 0": tracking.link_score,
        "Detections split from another": f"{touching.split_fraction:.1%}",
        "Detections left out as touching": f"{touching.excluded_fraction:.1%}",
        "Implied bias of concentrations": f"{touching.concentration_bias:+.1%}",
        "Implied bias of the mean diameter in a frame": f"{touching.diameter_bias:+.1%}",
    }
    values |= summary.settings | {f"model {k}": v for k, v in (summary.model or {}).items()}
    rows = [[name, str(value)] for name, value in values.items() if value is not None]
    return Table("Method", ["Item", "Value"], rows)


def write_particle_report(output: ParticleDirectory, results: Results, summary: Summary) -> None:
    names = sorted(summary.classes, key=lambda name: -summary.classes[name].count)
    figures = [output.overlay_file]
    if names := names[:MAX_PLOTTED_CLASS_COUNT]:
        count = PANEL_COUNT * len(names)
        with create_figure(
            output.figure_file, count, columns=3, size=(4.2, 2.8), with_svg=True
        ) as grid:
            for index, name in enumerate(names):
                _plot_class(grid[PANEL_COUNT * index :][:PANEL_COUNT], name, results, summary)
        figures.insert(0, output.figure_file)
    write_html(
        output.report_file,
        "particles.html",
        title=output.path.absolute().name,
        warnings=summary.warnings,
        tables=[build_class_table(summary), _build_method_table(summary)],
        figures=figures,
    )


def _plot_class(grid: list[Axes], name: str, results: Results, summary: Summary) -> None:
    label, unit = results.analysis.classes.index(name), summary.unit
    size, rate = results.config.pixel_size or 1, results.config.frame_rate or 1
    is_member, is_view = results.analysis.labels == label, results.detection_labels == label
    columns = {key: values[is_member] for key, values in results.particles.items()}
    grid[0].hist(size * columns["diameter"], BIN_COUNT)
    grid[0].set(
        title=f"{name}: {is_member.sum():,}",
        xlabel=f"Equivalent diameter, {unit}",
        ylabel="Particles",
    )
    speeds = size * rate * columns["speed"][np.isfinite(columns["speed"])]
    grid[1].hist(speeds, BIN_COUNT)
    grid[1].set(xlabel=f"Speed, {summary.speed_unit}", ylabel="Particles", visible=len(speeds) > 0)
    rows = results.extraction.detections[is_view]
    points = rows[:: len(rows) // MAX_POINT_COUNT + 1]
    grid[2].plot(size * points["x"], size * points["y"], ".", markersize=2)
    grid[2].set(xlabel=f"x, {unit}", ylabel=f"y, {unit}", aspect="equal")
    grid[2].invert_yaxis()
    extraction = results.extraction
    grid[3].plot(
        extraction.frame_numbers, np.bincount(rows["frame_index"], minlength=len(extraction.times))
    )
    grid[3].set(xlabel="Frame", ylabel="Particles in the frame", ylim=(0, None))

    # Each particle has a total weight of 1, shared by its views.
    is_view &= results.census.is_measured
    particles = results.census.particles[is_view]
    weights = 1 / np.bincount(particles)[particles]
    tilts, azimuths = (angles[is_view] for angles in results.angles)
    shape = get_shape(name)
    if shape in SHAPES:
        subject = "nearest face normal" if shape == "cube" else "axis"
        _plot_angles(grid[5], tilts, weights, sample_uniform_tilts(shape), 90)
        grid[5].set(xlabel=f"Tilt of the {subject}, °")
    else:
        grid[5].set_visible(False)
    _plot_angles(grid[4], azimuths, weights, np.arange(180) + 0.5, 180)
    grid[4].set(xlabel="Azimuth, °" if shape in SHAPES else "In-plane angle, °")


def _plot_angles(
    axes: Axes, angles: np.ndarray, weights: np.ndarray, uniform: np.ndarray, limit: int
) -> None:
    edges, is_known = np.linspace(0, limit, BIN_COUNT + 1), np.isfinite(angles)
    counts = np.histogram(angles[is_known], edges, weights=weights[is_known])[0]
    expected = counts.sum() * np.histogram(uniform, edges)[0] / len(uniform)
    axes.stairs(counts, edges, fill=True, label="measured")
    axes.stairs(expected, edges, color="k", lw=1.5, label="uniformly random")
    axes.set(ylabel="Particles", visible=bool(is_known.any()))
    axes.legend()
