"""`reshift predict`."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from datamodules.errors import InputError
from datamodules.io.csv_files import format_csv, open_csv, read_csv
from datamodules.io.storage import find_unused_path, open_atomic, write_text_atomic
from experiments.artifacts.audit_result import CertifiedThreshold
from experiments.artifacts.labels import CONFIDENCE_DIGITS, OOD_FLAG
from experiments.artifacts.output_records import is_unedited_output, record_output
from experiments.console import ProgressDisplay, create_console
from experiments.deploy.inputs import list_input_files
from experiments.deploy.predict import DriftMonitor, Prediction, Predictor
from experiments.drift.monitor import DriftReport

MAX_LINE_LENGTH = 100_000
HEADER = ("path", "label", "confidence", "flag")
THRESHOLD_COLUMN = "above_threshold"
PROBABILITY_PREFIX = "probability_"
PROBABILITY_DIGITS = 6
NO_REFERENCE_MESSAGE = (
    "The model has no reference for drift: an earlier version made it, or its pool had under 20 "
    "images. `reshift update` makes a run that has one."
)


class BatchSummary(BaseModel):
    """The schema of --summary. Flagged images count in no class."""

    format: int = 1
    image_count: int = 0
    skipped_count: int = 0
    flagged_count: int = 0
    mean_confidence: float = 0
    class_counts: dict[str, int]
    threshold: CertifiedThreshold | None
    above_threshold_count: int | None = None
    drift: DriftReport = DriftReport(checked=False)

    def add_prediction(self, row: Prediction) -> None:
        self.image_count += 1
        self.mean_confidence += (row.confidence - self.mean_confidence) / self.image_count
        if row.stranger:
            self.flagged_count += 1
        else:
            self.class_counts[row.label] += 1
        if row.above_threshold is not None:
            self.above_threshold_count = (self.above_threshold_count or 0) + row.above_threshold


def write_predictions(
    predictor: Predictor,
    paths: Sequence[Path],
    file: Path,
    with_probabilities: bool = False,
    summary_file: Path | None = None,
) -> BatchSummary:
    console, backend = create_console(), predictor.backend
    output_paths = {path.absolute() for path in (file, summary_file) if path}
    files = [path for path in list_input_files(paths) if path.absolute() not in output_paths]
    old_labels = read_possibly_typed_labels(file)
    if summary_file:
        _require_replaceable_summary(summary_file)
    console.print(backend.summary)
    class_counts = dict.fromkeys(predictor.classes, 0)
    summary = BatchSummary(class_counts=class_counts, threshold=backend.threshold)
    monitor = DriftMonitor(backend)

    def report_skip(path: Path, reason: str) -> None:
        summary.skipped_count += 1
        console.print(f"Skipped {path}: {reason}")

    def iterate_rows() -> Iterator[list[object]]:
        predictions = predictor.iterate_predictions(files, report_skip, monitor)
        with ProgressDisplay(console) as progress:
            for row in progress.track_progress(predictions, len(files), "Predicting"):
                summary.add_prediction(row)
                old_labels.discard((row.path, row.label))
                yield _format_row(row, with_probabilities)
        if not summary.image_count:
            raise InputError(f"There is no readable image in {', '.join(map(str, paths))}.")

    header = [*HEADER, THRESHOLD_COLUMN] if backend.threshold else list(HEADER)
    if with_probabilities:
        header += [PROBABILITY_PREFIX + name for name in predictor.classes]
    contents = format_csv(header, iterate_rows())
    output_path = find_unused_path(file, "new") if old_labels else file
    with open_atomic(output_path) as stream:
        stream.write(contents)
    record_output(output_path)
    summary.drift = monitor.create_report()
    if summary_file:
        write_text_atomic(summary_file, json.dumps(summary.model_dump(), indent=2) + "\n")
    console.print(_format_summary(summary, output_path))
    if old_labels:
        raise InputError(
            f"--out ({file}) has {len(old_labels):,} labels that may have been typed, so it was "
            f"not replaced. The new predictions are in {output_path}."
        )
    return summary


def _format_row(row: Prediction, with_probabilities: bool) -> list[object]:
    cells: list[object] = [row.path, row.label, round(row.confidence, CONFIDENCE_DIGITS)]
    cells.append(OOD_FLAG if row.stranger else "")
    if row.above_threshold is not None:
        cells.append("true" if row.above_threshold else "false")
    if with_probabilities:
        cells += [f"{value:.{PROBABILITY_DIGITS}f}" for value in row.probabilities.values()]
    return cells


def _format_summary(summary: BatchSummary, file: Path) -> str:
    lines = [
        f"Images labelled: {summary.image_count:,}. Out of distribution: "
        f"{summary.flagged_count:,}. Files skipped: {summary.skipped_count:,}. The labels are in "
        f"{file}"
    ]
    drift = summary.drift
    if summary.threshold and summary.threshold.confidence is None:
        lines.append("The run's audit has certified no threshold, so no image is above it.")
    elif summary.threshold:
        lines.append(f"Above the certified threshold: {summary.above_threshold_count:,}.")
    if not drift.checked:
        lines.append(NO_REFERENCE_MESSAGE)
    elif not drift.detected:
        lines.append(f"No drift detected, at a false-alarm rate of {drift.false_alarm_rate:.0%}.")
    lines += [f"Drift: {cause.message}" for cause in drift.causes]
    if drift.detected:
        lines.append(f"The run's accuracy may not hold here. `reshift audit {file}` measures it.")
    return "\n".join(lines)


def _require_replaceable_summary(file: Path) -> None:
    if not file.exists() or not file.stat().st_size:
        return
    with suppress(ValueError):
        BatchSummary.model_validate(json.loads(file.read_bytes()))
        return
    raise InputError(f"--summary ({file}) exists, and is no earlier summary. Use another name.")


def read_possibly_typed_labels(file: Path) -> set[tuple[str | None, str | None]]:
    if not file.exists() or not file.stat().st_size or is_unedited_output(file):
        return set()
    with open_csv(file) as stream:
        header = next(csv.reader([stream.readline(MAX_LINE_LENGTH)]))
    own_columns = [
        name
        for name in header[len(HEADER) :]
        if name == THRESHOLD_COLUMN or name.startswith(PROBABILITY_PREFIX)
    ]
    if header != [*HEADER, *own_columns]:
        raise InputError(f"--out ({file}) is not a predictions file. Use another name.")
    return {(row.get("path"), row.get("label")) for row in read_csv(file)}
