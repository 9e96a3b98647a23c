"""A stage is one `Trainer.fit`, with its own checkpoint and a typed result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pytorch_lightning import Callback
from torch import Tensor, nn

from datamodules.base import AdaptationDataModule, DataOptions
from experiments.artifacts.result import RunWarning
from experiments.config.schema import RunConfig
from peerreview.callback import SelfTrainingCallback
from peerreview.ensemble.calibration import AccuracyEstimate


class Calibration(NamedTuple):
    temperature: float = 1.0
    estimate: AccuracyEstimate | None = None
    warnings: Sequence[RunWarning] = ()
    is_unknown: np.ndarray | None = None  # Of the pool images that the user did not label.
    max_outlier_fraction: float = 1.0  # Of the pool, for each distance test of the OOD detector.


class TeacherOutputs(NamedTuple):
    """All are indexed like the label store."""

    soft_labels: Tensor
    probabilities: Tensor  # Calibrated.
    is_unknown: np.ndarray  # The image seems to belong to no class.


class FinalReview(NamedTuple):
    """A last review of the pool images that the user did not label. It trains nothing."""

    estimated_source_only_accuracy: float
    reviewer_weights: dict[str, float]
    acceptance_threshold: float | None  # If set, this confidence decides which labels are accepted.
    disagreement: np.ndarray
    annotation_candidates: np.ndarray
    independent_labels: list[np.ndarray]  # By backbone. The labelled target images come first.
    vectors: np.ndarray  # Of unit length, for finding similar images.


class FineTunedNetwork(NamedTuple):
    state: dict[str, Tensor]  # Of `RunConfig.fine_tune_backbone`.
    logits: np.ndarray  # For the same images as `FinalReview.independent_labels`.


class StageResult(NamedTuple):
    selection: str
    encoder: nn.Module | None  # None if it has the hub's weights, which are not stored.
    review: FinalReview | None = None
    kept_source_only: bool = False
    fine_tuned: FineTunedNetwork | None = None
    calibration: Calibration = Calibration()
    teacher: TeacherOutputs | None = None  # The runner gives these to the first stage.
    teacher_agreement: float | None = None


class Stage(ABC):
    """`data` has no true labels of the pool or the test set. `previous` is the last stage's."""

    module: Any  # A LightningModule with a `backbone` and a `head`.
    self_training: SelfTrainingCallback | None = None
    callbacks: Sequence[Callback] = ()  # Other than `self_training`.
    round_count = 1
    delivers_model = True  # The outputs come from the last stage for which this is true.

    def __init__(
        self, config: RunConfig, data: AdaptationDataModule, previous: StageResult | None
    ) -> None:
        self.config, self.data, self.previous = config, data, previous
        self.create_components()

    @staticmethod
    def get_data_options(config: RunConfig) -> DataOptions:
        """The first stage's options configure the run's DataModule."""
        return {}

    @staticmethod
    def is_required(
        config: RunConfig, data: AdaptationDataModule, previous: StageResult | None
    ) -> bool:
        return True

    def prepare_first_fit(self) -> str:
        """Called if the stage has no checkpoint. Return a message for the console, if any."""
        return ""

    @abstractmethod
    def create_components(self) -> None:
        """Set `module`, and any other attribute. `data` may be replaced."""

    @abstractmethod
    def finalise(self, figure_directory: Path | None) -> StageResult:
        """Called on every rank after `fit`, also when the fit was already complete."""

    def embed(self, inputs: Tensor) -> Tensor:
        return self.module.backbone(inputs)
