"""A run's console output."""

from datetime import timedelta

import numpy as np
from rich.box import SIMPLE_HEAD
from rich.table import Table
from rich.text import Text

from datamodules.io.csv_files import read_csv
from datamodules.io.listing import UNKNOWN
from datamodules.splits import DatasetSplits
from experiments.artifacts.result import RoundResult
from experiments.artifacts.run_directory import RunDirectory
from experiments.reporting.summary_text import format_estimate_range

SPLIT_NAMES = {"given": "labelled target", "pool": "target"}


def build_class_count_table(splits: DatasetSplits, test_labels: np.ndarray) -> Table:
    table, counts = Table("class", box=SIMPLE_HEAD, show_edge=False), []
    names = [*splits.classes, *[UNKNOWN] * (len(splits.classes) in test_labels)]
    for split, labels in (splits.labels | {"test": test_labels}).items():
        if len(labels):
            table.add_column(SPLIT_NAMES.get(split, split), justify="right")
            counts.append(np.bincount(labels, minlength=len(names)))
    for name, *row in zip(names, *counts, strict=True):
        table.add_row(Text(name), *(f"{count:,}" for count in row))
    return table


def format_data_summary(splits: DatasetSplits, run: RunDirectory) -> str:
    sizes = {SPLIT_NAMES.get(k, k): len(images.names) for k, images in splits.images.items()}
    counts = (f"{size:,} {name}" for name, size in sizes.items() if size)
    text = f"{len(splits.classes)} classes at {splits.image_size} px. Images: {', '.join(counts)}."
    if splits.skipped:
        text += f"\nFiles skipped: {len(splits.skipped):,}. {run.skipped_file} has the reasons."
    return text


def format_round_summary(result: RoundResult) -> str:
    parts = [f"test accuracy {result.test.accuracy:.1%}"] if result.test else []
    if review := result.review:
        attempts = f" after {review['tries']} attempts" * (review["tries"] > 1)
        counts = f"{review['accepted']:,} of {review['confident']:,} proposed labels"
        parts.append(f"{counts} accepted{attempts}, {review['open']:,} images left")
    return f"Round {result.round}: {'; '.join(parts) or 'trained'}"


def format_result_summary(run: RunDirectory) -> str:
    result = run.read_result()
    lines, test = [f"\nFinished in {timedelta(seconds=round(result.seconds))}."], result.test
    if any(record.review for record in result.rounds):
        lines[0] += f" Stopped in round {result.rounds[-1].round}: {result.stopped_because}."
    if result.estimated_accuracy is not None:
        lines.append(
            f"Estimated accuracy, unverified: {format_estimate_range(result)}, most likely "
            f"{result.estimated_accuracy:.0%}."
        )
    if result.first_to_label:
        lines.append(f"Checking these {len(result.first_to_label)} labels would best test that:")
        labels = (
            {row["path"]: row["label"] for row in read_csv(run.labels_file)}
            if run.labels_file.exists()
            else {}
        )
        lines += [f"  {path}: {labels.get(path, '')}" for path in result.first_to_label]
    if result.teacher_agreement is not None:
        lines.append(
            f"Agreement with the teacher, on held-out pool images: {result.teacher_agreement:.1%}."
        )
    lines += [f"Warning: {warning.message}" for warning in result.warnings]
    if test is None:
        lines.append("Accuracy was not measured: `reshift audit` does that, and so does --test.")
    elif len(result.rounds) > 1 and test.source_only_accuracy is not None:
        before, after = test.source_only_accuracy, test.accuracy
        lines.append(f"Test accuracy: {before:.1%} before adaptation, {after:.1%} after.")
    else:
        lines.append(f"Test accuracy: {test.accuracy:.1%}.")
    if best := result.validation_chosen:
        lines[-1] += f" At the best validation step, {best.step:,}: {best.accuracy:.1%}."
    counts = ", ".join(f"{count:,} {status}" for status, count in result.labels.items() if count)
    if result.strangers:
        counts += f"; {result.strangers:,} flagged as out of distribution"
    lines.append(f"Labels:   {run.labels_file} ({counts})")
    if result.changes:
        changes = ", ".join(f"{count:,} {kind}" for kind, count in result.changes.items())
        lines.append(f"Changes:  {run.changes_file} ({changes})")
    if run.to_label_file.exists():
        lines.append(f"To label: {run.to_label_file} (run `reshift label`, or pass it as --labels)")
    if run.report_file.exists():
        lines.append(f"Report:   {run.report_file}")
    return "\n".join([*lines, f"Model:    {run.path} (for reshift predict and reshift export)"])
