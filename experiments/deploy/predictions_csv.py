"""`reshift predict`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.csv_files import format_csv, open_csv, read_csv
from datamodules.io.storage import (
    find_unused_path,
    open_atomic,
)
from experiments.artifacts.labels import OOD_FLAG
from experiments.artifacts.output_records import is_unedited_output, record_output
from experiments.console import ProgressDisplay, create_console
from experiments.deploy.predict import Predictor, list_input_files

HEADER = ("path", "label", "confidence", "flag")


def write_predictions(predictor: Predictor, paths: Sequence[Path], file: Path) -> None:
    console, counts = create_console(), Counter[str]()
    files = [path for path in list_input_files(paths) if path.absolute() != file.absolute()]
    old_labels = read_possibly_typed_labels(file)
    console.print(predictor.backend.summary)

    def report_skip(path: Path, reason: str) -> None:
        counts["skipped"] += 1
        console.print(f"Skipped {path}: {reason}")

    def iterate_rows() -> Iterator[tuple[object, ...]]:
        predictions = predictor.iterate_predictions(files, report_skip)
        with ProgressDisplay(console) as progress:
            for row in progress.track_progress(predictions, len(files), "Predicting"):
                counts.update(labelled=1, flagged=row.stranger)
                old_labels.discard((row.path, row.label))
                yield row.path, row.label, round(row.confidence, 4), OOD_FLAG * row.stranger
        if not counts["labelled"]:
            raise InputError(f"There is no readable image in {', '.join(map(str, paths))}.")

    contents = format_csv(HEADER, iterate_rows())
    output_path = find_unused_path(file, "new") if old_labels else file
    with open_atomic(output_path) as stream:
        stream.write(contents)
    record_output(output_path)
    if old_labels:
        raise InputError(
            f"--out ({file}) has {len(old_labels):,} labels that may have been typed, so it was "
            f"not replaced. The new predictions are in {output_path}."
        )
    console.print(
        f"Images labelled: {counts['labelled']:,}. Out of distribution: {counts['flagged']:,}. "
        f"Files skipped: {counts['skipped']:,}. The labels are in {file}"
    )


def read_possibly_typed_labels(file: Path) -> set[tuple[str | None, str | None]]:
    if not file.exists() or not file.stat().st_size or is_unedited_output(file):
        return set()
    with open_csv(file) as stream:
        if stream.readline(100).strip() != ",".join(HEADER):
            raise InputError(f"--out ({file}) is not a predictions file. Use another name.")
    return {(row.get("path"), row.get("label")) for row in read_csv(file)}
