"""labels.csv, to_label.csv and skipped.csv."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.io.csv_files import format_csv, write_csv
from datamodules.io.listing import UNKNOWN
from datamodules.io.storage import find_unused_path, open_atomic
from datamodules.io.tables import iterate_table

STATUSES = GIVEN, ACCEPTED, PREDICTED = ("given", "accepted", "predicted")
OOD_FLAG = "stranger"
CONFIDENCE_DIGITS = 4


class PoolLabels(NamedTuple):
    """Each array has one entry per pool image."""

    names: list[str]
    classes: list[str]
    label: np.ndarray
    confidence: np.ndarray
    status: np.ndarray
    is_ood: np.ndarray
    disagreement: np.ndarray | None  # Positive where the review contradicts the classifier.

    def format_row(self, index: int) -> tuple[str, str, float, str, str]:
        label = self.classes[self.label[index]]
        confidence = round(float(self.confidence[index]), CONFIDENCE_DIGITS)
        flag = OOD_FLAG * bool(self.is_ood[index])
        return self.names[index], label, confidence, str(self.status[index]), flag


class LabelledImage(NamedTuple):
    """A row of labels.csv, or of a file of predictions."""

    path: str
    label: str
    confidence: float
    is_given: bool
    is_flagged: bool

    @property
    def answer(self) -> str:
        """A flag overrides the nearest class."""
        return UNKNOWN if self.is_flagged else self.label


def read_labels(file: Path) -> list[LabelledImage]:
    """`file` is a run's labels.csv, or the output of `predict`."""
    if not file.is_file():
        raise InputError(f"{file} is missing. Delete result.json, and repeat the adapt command.")
    rows = []
    for context, cells in iterate_table(file, ("path", "label", "confidence", "flag")):
        try:
            confidence = float(cells["confidence"].replace(",", "."))
        except ValueError:
            confidence = np.nan
        if not 0 <= confidence <= 1:
            raise InputError(f"{context} has no number from 0 to 1 as its confidence.")
        rows.append(
            LabelledImage(
                cells["path"],
                cells["label"],
                confidence,
                cells.get("status") == GIVEN,
                bool(cells["flag"]),
            )
        )
    return sorted(rows)


def write_labels(file: Path, labels: PoolLabels) -> Path | None:
    """An existing file may have been edited, so it is moved to the returned path."""
    rows = sorted(map(labels.format_row, range(len(labels.names))))
    contents = format_csv(("path", "label", "confidence", "status", "flag"), rows)
    is_different = file.exists() and file.read_bytes() != contents
    backup_path = find_unused_path(file, "backup") if is_different else None
    with open_atomic(file, backup_path) as stream:
        stream.write(contents)
    return backup_path


def write_annotation_candidates(file: Path, labels: PoolLabels, indices: np.ndarray) -> None:
    """The user's earlier labels are appended, so that this file alone is the next --labels."""
    entries = map(labels.format_row, (*indices, *np.flatnonzero(labels.status == GIVEN)))
    rows = ((p, label * (status == GIVEN), label, c, flag) for p, label, c, status, flag in entries)
    write_csv(file, ("path", "label", "suggestion", "confidence", "flag"), rows)


def write_skipped(file: Path, skipped: dict[Path, str]) -> None:
    if skipped:
        write_csv(file, ("path", "reason"), sorted((str(k), v) for k, v in skipped.items()))
    else:
        file.unlink(missing_ok=True)
