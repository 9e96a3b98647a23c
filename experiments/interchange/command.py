"""Export a run's labels, or a batch's predictions. A flagged image gets no class."""

import json
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.csv_files import write_csv
from datamodules.io.decoding import DecodeOptions
from datamodules.io.levels import LevelTable
from datamodules.io.storage import create_directory_atomically, write_text_atomic
from experiments.artifacts.label_sets import LabelSet, read_label_set
from experiments.artifacts.pool_files import PoolFiles
from experiments.artifacts.run_directory import RunDirectory
from experiments.interchange.files import (
    ImageWriter,
    create_unique_names,
)
from experiments.interchange.label_studio import write_tasks

FLAGGED_NAME = "flagged.csv"


def export_labels(path: Path, format_name: str, output_path: Path, is_copy: bool) -> str:
    """Return the text for the console."""
    labels = read_label_set(path)
    names = [image.path for image in labels.images]
    levels: LevelTable = {}
    if not labels.is_batch:
        run = RunDirectory(labels.path)
        _validate_run_images(run, labels.root, names, output_path)
        levels = DecodeOptions.from_dict(run.read_result().preprocessing).levels
    flagged_count = sum(image.is_flagged for image in labels.images)
    summary = f"Images: {len(names):,}. Flagged, and so in no class: {flagged_count:,}."
    if format_name == "label-studio":
        return f"{summary} {write_tasks(labels, output_path)}"
    writer = ImageWriter(labels.root, names, levels, is_copy)
    with create_directory_atomically(output_path) as directory:
        if format_name == "fiftyone":
            _write_fiftyone_dataset(labels, writer, directory)
        else:
            _write_class_directories(labels, writer, directory)
    return f"{summary} They are in {output_path}"


def _validate_run_images(run: RunDirectory, root: Path, names: list[str], output: Path) -> None:
    if output.resolve().is_relative_to(root.resolve()):
        raise InputError(f"--out ({output}) is inside the run's pool, {root}. Use another path.")
    if missing_count := len(names) - PoolFiles(run, root, names).validate_images(names):
        raise InputError(
            f"{root} lacks {missing_count:,} of the run's images. If they have moved, pass their "
            "directory as --target."
        )


def _write_class_directories(labels: LabelSet, writer: ImageWriter, directory: Path) -> None:
    classes = sorted({image.label for image in labels.images})
    unique_names = create_unique_names([FLAGGED_NAME, *classes])[1:]
    class_directories = dict(zip(classes, unique_names, strict=True))
    for image in labels.images:
        if not image.is_flagged:
            writer.write_image(image.path, directory / class_directories[image.label])
    if rows := [[str(labels.root / image.path)] for image in labels.images if image.is_flagged]:
        write_csv(directory / FLAGGED_NAME, ["path"], rows)


def _write_fiftyone_dataset(labels: LabelSet, writer: ImageWriter, directory: Path) -> None:
    """The layout of `fiftyone.types.FiftyOneImageClassificationDataset`."""
    entries: dict[str, dict[str, object] | None] = {}
    for image in labels.images:
        writer.write_image(image.path, directory / "data")
        attributes = {"given": image.is_given, "original_path": image.path}
        entry = {"label": image.label, "confidence": image.confidence, "attributes": attributes}
        entries[writer.stems[image.path]] = None if image.is_flagged else entry
    contents = {"classes": labels.classes, "labels": entries}
    write_text_atomic(directory / "labels.json", json.dumps(contents, indent=1) + "\n")
