"""The schema of audit.json."""

from typing import Literal

from pydantic import BaseModel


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
