"""The schema of result.json. A field at its default is omitted from the file."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field


class SplitScores(BaseModel):
    accuracy: float
    balanced_accuracy: float
    precision: list[float] = []  # By class.
    recall: list[float] = []
    source_only_accuracy: float | None = None


class RoundResult(BaseModel):
    round: int
    validation: SplitScores | None
    test: SplitScores | None
    review: dict[str, int | float]  # The `review/*` metrics. Empty if there was no review.


class BestValidationStep(BaseModel):
    step: int
    accuracy: float  # On the test images.


class RunWarning(BaseModel):
    code: str
    message: str


class RunResult(BaseModel):
    output_directory: Path = Field(exclude=True)
    method: str
    classes: list[str]
    seed: int
    seconds: float
    selection: str
    estimated_accuracy: float | None
    test: SplitScores | None
    labels: dict[str, int]  # Pool image counts by status.
    strangers: int
    images: dict[str, int]  # Image counts by split.
    preprocessing: dict[str, Any]
    test_confusion: list[list[int]]  # Non-zero cells: true class, predicted class, count.
    versions: dict[str, str]
    hardware: dict[str, Any]
    rounds: list[RoundResult] = []
    stopped_because: str | None = None
    kept_source_only: bool = False
    validation_chosen: BestValidationStep | None = None
    estimated_source_only_accuracy: float | None = None
    estimated_accuracy_range: tuple[float, float] | None = None
    warnings: list[RunWarning] = []
    teacher_agreement: float | None = None
    reviewer_weights: dict[str, float] = {}
    recipe: str | None = None
    duplicates: int = 0  # Pool images that are near-copies of another.
    first_to_label: list[str] = []
    changes: dict[str, int] = {}  # Since the previous run: image counts by kind of change.
