"""`reshift particles`."""

import json
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.result import RunWarning
from experiments.config.particles import ParticleConfig
from experiments.deploy.predict import Predictor
from experiments.particles.analysis import analyse_particles
from experiments.particles.census import take_census
from experiments.particles.extraction import extract_particles
from experiments.particles.output_directory import ParticleDirectory
from experiments.particles.report import build_class_table, write_particle_report
from experiments.particles.results import Results
from experiments.particles.summary import Summary, create_summary
from experiments.particles.tables import write_tables

PREVIEW_NAME = "preview"


def analyse_recording(
    recording: Path, path: Path, config: ParticleConfig, model: Path | None
) -> str:
    """Return the text for the console."""
    if not recording.exists():
        raise InputError(f"{recording} does not exist. Check the path.")
    predictor = Predictor(model) if model else None
    output, warnings = ParticleDirectory(path, recording), list[RunWarning]()
    output.require_own_directory()
    if config.max_frames and output.has_full_results():
        output = ParticleDirectory(path / PREVIEW_NAME, recording)

    def warn(code: str, message: str) -> None:
        warnings.append(RunWarning(code=code, message=message))

    with output.acquire_lock():
        extraction = extract_particles(recording, output, config, warn)
        if extraction.error:
            warn("incomplete", str(extraction.error))
        census = take_census(extraction)
        output.remove_crops(extraction.list_crop_names(census.particles < 0))
        analysis = analyse_particles(output.path, extraction, census, predictor)
        results = Results(config, extraction, census, analysis)
        write_tables(output, results, has_model=predictor is not None)
        output.write_metadata(is_preview=len(extraction.times) == config.max_frames)
        summary = create_summary(results, output.recording, model, warnings)
        contents = summary.model_dump()
        contents["classes"] = {
            k: v.model_dump(exclude_none=True) for k, v in summary.classes.items()
        }
        write_text_atomic(output.summary_file, json.dumps(contents, indent=2) + "\n")
        write_particle_report(output, results, summary)
    if extraction.error:
        raise InputError(
            f"{extraction.error} The results of the first {summary.frame_count:,} frames are in "
            f"{output.path}. --max-frames {summary.frame_count} analyses only those."
        )
    return _format_summary(summary, len(extraction.detections), output)


def _format_summary(summary: Summary, detection_count: int, output: ParticleDirectory) -> str:
    settings = summary.settings
    lines = [
        f"Frames: {summary.frame_count:,}. Detections: {detection_count:,}. Particles: "
        f"{summary.particle_count:,}.",
        f"Background: {settings['background']}. Particles are {settings['polarity']}. Threshold: "
        f"{settings['threshold']} grey levels.",
        f"\n{build_class_table(summary).to_markdown()}" if summary.classes else "",
        *(f"Warning: {warning.message}" for warning in summary.warnings),
        f"Check {output.overlay_file}: green is counted, blue is split and counted, red is "
        "touching, and orange is at the border.",
        f"Report: {output.report_file}",
    ]
    return "\n".join(lines)
