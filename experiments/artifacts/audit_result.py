"""The schema of audit.json."""

import json
from typing import Literal

from pydantic import BaseModel

from datamodules.errors import InputError
from datamodules.io.csv_files import read_csv
from experiments.artifacts.labels import CONFIDENCE_DIGITS
from experiments.artifacts.run_directory import RunDirectory


class CountResult(BaseModel):
    predicted: int
    estimate: float
    interval: tuple[int, int]


class ClassMetrics(BaseModel):
    predicted_count: int
    sample_count: int  # Of the images with this label.
    correct_count: int
    missed_count: int  # Sampled images of this class that have another label.
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]


class CertifiedThreshold(BaseModel):
    confidence: float | None  # None if no threshold is certified.
    class_name: str | None = None  # If set, the certificate is only for this label.
    min_precision: float
    confidence_level: float

    def is_reached(self, label: str, confidence: float, is_flagged: bool) -> bool:
        """The confidence is rounded as in labels.csv, from which the threshold comes."""
        if self.confidence is None or is_flagged or self.class_name not in (None, label):
            return False
        return round(confidence, CONFIDENCE_DIGITS) >= self.confidence


class AuditResult(BaseModel):
    format: int = 2
    status: Literal["running", "done", "hopeless"]
    audited_class: str | None  # The scope of `status` and of the fields up to `sample_count`.
    goal_count: int
    precision_bound: float
    certified_count: int
    certified_file: str
    additional_sample_count: int | None
    sample_count: int  # Of the uniform sample, as are the fields below.
    skipped_count: int
    pending_count: int  # Rows of audit.csv that the answers have not reached.
    population_count: int  # The images that the model labelled.
    given_count: int
    flagged_count: int
    confidence_level: float
    min_precision: float
    accuracy: float | None
    accuracy_interval: tuple[float, float]
    earlier_audit_count: int  # Of earlier runs on the same pool.
    class_counts: dict[str, CountResult]
    class_metrics: dict[str, ClassMetrics]
    threshold: CertifiedThreshold | None = None  # Of certified.csv.


def read_threshold(run: RunDirectory) -> CertifiedThreshold | None:
    """Return None for a run without an audit's result."""
    if not run.audit_result_file.exists():
        return None
    try:
        values = json.loads(run.audit_result_file.read_bytes())
        if values.get("threshold"):
            return CertifiedThreshold.model_validate(values["threshold"])
        rows = read_csv(run.certified_file) if run.certified_file.exists() else []  # Format 1.
        return CertifiedThreshold(
            confidence=min((float(row["confidence"]) for row in rows), default=None),
            min_precision=values["min_precision"],
            confidence_level=values["confidence_level"],
        )
    except (ValueError, KeyError, AttributeError):
        raise InputError(
            f"{run.audit_result_file} is corrupt. Run `reshift audit` to write it again."
        ) from None
