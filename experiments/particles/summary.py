"""summary.json: what a paper would quote, with the settings and the model behind it."""

from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter

from datamodules.io.storage import hash_file
from experiments.artifacts.result import RunWarning
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.particles import ParticleConfig
from experiments.particles import statistics
from experiments.particles.analysis import get_shape
from experiments.particles.census import TrackingStatus
from experiments.particles.extraction import BORDER, COUNTED, STATIONARY, TOUCHING
from experiments.particles.results import Results
from experiments.particles.statistics import Estimate, OrientationSummary, round_significant

MAX_UNREPORTED_BIAS = 0.05


class ClassSummary(OrientationSummary):
    count: int
    fraction: Estimate  # Of all particles.
    count_per_frame: Estimate
    concentration: Estimate  # Particles per square unit, in one frame.
    diameter_percentiles: list[float]  # The 10th, 50th and 90th.
    median_diameter: Estimate | None
    median_speed: Estimate | None
    median_x: Estimate | None
    median_y: Estimate | None


class TrackingSummary(BaseModel):
    status: TrackingStatus
    link_score: float | None
    single_view_fraction: float


class TouchingSummary(BaseModel):
    """The fractions are of the detections that are not at the border."""

    split_fraction: float
    excluded_fraction: float
    concentration_bias: float  # Relative. A lower bound on its size.
    diameter_bias: float  # Relative, if the particles of an outline have equal areas.


class Summary(BaseModel):
    format: int = 1
    unit: str
    speed_unit: str
    frame_count: int
    particle_count: int
    classes: dict[str, ClassSummary]
    tracking: TrackingSummary
    touching: TouchingSummary
    warnings: list[RunWarning]
    settings: dict[str, object]
    model: dict[str, str] | None


def create_summary(
    results: Results, recording: str, model: Path | None, warnings: list[RunWarning]
) -> Summary:
    config, extraction, census = results.config, results.extraction, results.census
    detector, score = extraction.detector, extraction.tracker.link_score
    settings: dict[str, object] = {"recording": recording, "version": version("reshift")}
    settings |= TypeAdapter(ParticleConfig).dump_python(config, mode="json")
    settings |= {
        "background": "temporal" if detector.is_temporal else "spatial",
        "threshold": round_significant(detector.settings.threshold),
        "min_diameter": round_significant(detector.settings.min_diameter),
        "polarity": "dark" if detector.settings.polarity < 0 else "bright",
    }
    classes = results.analysis.classes
    unit = "mm" if config.pixel_size else "px"
    summary = Summary(
        unit=unit,
        speed_unit=f"{unit}/{'s' if config.frame_rate else 'frame'}",
        frame_count=len(extraction.times),
        particle_count=census.particle_count,
        classes={
            classes[i]: _summarise_class(results, i) for i in np.unique(results.analysis.labels)
        },
        tracking=TrackingSummary(
            status=census.status,
            link_score=None if score is None else round(score, 3),
            single_view_fraction=round(census.single_view_fraction, 3),
        ),
        touching=_summarise_touching(results),
        warnings=warnings,
        settings=settings,
        model=None,
    )
    if model:
        file = model if model.is_file() else RunDirectory(model).model_file
        summary.model = {"path": str(model.absolute()), "sha256": hash_file(file)}
    summary.warnings += _list_warnings(results, summary)
    return summary


def _summarise_class(results: Results, label: int) -> ClassSummary:
    is_member, size = results.analysis.labels == label, results.config.pixel_size or 1
    columns = {name: values[is_member] for name, values in results.particles.items()}
    views = results.independent_views[is_member]
    views = views[views >= 0]
    independent_count = max(len(views), 1)

    def estimate_median(name: str, factor: float) -> Estimate | None:
        estimate = statistics.estimate_median(columns[name], independent_count)
        return estimate and estimate.scale(factor)

    # A particle that stays long weighs more in a mean over frames.
    weights = columns["view_count"].astype(float)
    event_count = weights.sum() ** 2 / (weights @ weights) * independent_count / len(weights)
    per_frame = statistics.estimate_rate(weights.sum() / len(results.extraction.times), event_count)
    area = results.extraction.detector.field.compute_counting_area(columns["diameter"].mean())
    tilts, azimuths = (angles[views] for angles in results.angles)
    shape = get_shape(results.analysis.classes[label])
    return ClassSummary(
        **statistics.summarise_orientation(shape, tilts, azimuths).model_dump(),
        count=int(is_member.sum()),
        fraction=statistics.estimate_fraction(
            is_member.mean(), int(results.census.is_independent.sum())
        ),
        count_per_frame=per_frame,
        concentration=per_frame.scale(1 / (area * size**2)),
        diameter_percentiles=[
            round_significant(size * value, 3)
            for value in np.quantile(columns["diameter"], [0.1, 0.5, 0.9])
        ],
        median_diameter=estimate_median("diameter", size),
        median_speed=estimate_median("speed", size * (results.config.frame_rate or 1)),
        median_x=estimate_median("x", size),
        median_y=estimate_median("y", size),
    )


def _summarise_touching(results: Results) -> TouchingSummary:
    rows, flags = results.extraction.detections, results.census.flags
    counted, excluded = rows[flags == COUNTED], rows[flags == TOUCHING]
    total = max(len(counted) + len(excluded), 1)
    # An outline that was never cut has at least two particles, and a piece at least one.
    multiplicities = np.where(excluded["is_split"], 1, 2)
    hidden = np.repeat(excluded["diameter"] / np.sqrt(multiplicities), multiplicities)
    diameters = np.concatenate([counted["diameter"], hidden])
    diameter_bias = counted["diameter"].mean() / diameters.mean() - 1 if len(counted) else 0
    return TouchingSummary(
        split_fraction=round(counted["is_split"].sum() / total, 4),
        excluded_fraction=round(len(excluded) / total, 4),
        concentration_bias=round(-len(hidden) / max(len(diameters), 1), 4),
        diameter_bias=round(float(diameter_bias), 4),
    )


def _list_warnings(results: Results, summary: Summary) -> list[RunWarning]:
    tracking, touching, flags = summary.tracking, summary.touching, results.census.flags
    messages = {}
    if not summary.particle_count:
        messages["no_particles"] = (
            f"No particle was counted, and {int((flags == BORDER).sum()):,} detections are at the "
            "border. Check overlay.png, and try --threshold or --background."
        )
    if tracking.status == "failed":
        messages["tracking_failed"] = (
            f"Tracking failed: the link score is {tracking.link_score or 0:.2f}, where chance is "
            f"0, and {tracking.single_view_fraction:.0%} of the tracks have one view. Frames are "
            "treated as independent samples, so counts are of detections, and there are no speeds."
        )
    if gap_count := results.extraction.tracker.gap_count:
        messages["dropped_frames"] = (
            f"The motion shows dropped or repeated frames at {gap_count:,} frame intervals. "
            "Speeds and times are corrected for them."
        )
    if -touching.concentration_bias > MAX_UNREPORTED_BIAS:
        messages["touching_particles"] = (
            f"{touching.excluded_fraction:.0%} of the detections touch and could not be split, so "
            f"concentrations are about {-touching.concentration_bias:.0%} too low."
        )
    if stationary_count := int((flags == STATIONARY).sum()):
        messages["stationary_detections"] = (
            f"{stationary_count:,} detections stay in one place while the others travel, and are "
            "left out. If they are text or reflections, exclude them with --region or --mask."
        )
    return [RunWarning(code=code, message=message) for code, message in messages.items()]
