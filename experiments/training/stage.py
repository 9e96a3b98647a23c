"""A stage is one `Trainer.fit`, with its own checkpoint and a typed result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from pytorch_lightning import Callback
from torch import Tensor, nn

from datamodules.base import AdaptationDataModule, DataOptions
from experiments.artifacts.result import RunWarning
from experiments.config.schema import RunConfig
from peerreview.callback import SelfTrainingCallback
from peerreview.transduction.network import NetworkOutputs
from peerreview.transduction.pipeline import Adaptation
from peerreview.transduction.trust import AccuracyEstimate


class Calibration(NamedTuple):
    temperature: float = 1.0
    estimate: AccuracyEstimate | None = None
    warnings: Sequence[RunWarning] = ()
    is_unknown: np.ndarray | None = None  # Of the pool images that the user did not label.
    is_distinct: np.ndarray | None = None  # Of the same. False for a copy of an earlier one.
    max_outlier_fraction: float = 1.0  # Of the pool, for each distance test of the OOD detector.
    frozen_feature_count: int | None = None  # The first features, if the others saw the pool.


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
    annotation_candidates: np.ndarray  # Into the pool.
    suspect_indices: np.ndarray  # Into the labelled target images.


class FineTunedNetwork(NamedTuple):
    state: dict[str, Tensor]  # Of `RunConfig.fine_tune_backbone`.
    outputs: NetworkOutputs


class StageResult(NamedTuple):
    selection: str
    encoder: nn.Module | None  # None if it has the hub's weights, which are not stored.
    review: FinalReview | None = None
    adaptation: Adaptation | None = None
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

    def __init__(
        self, config: RunConfig, data: AdaptationDataModule, previous: StageResult | None
    ) -> None:
        self.config, self.data, self.previous = config, data, previous
        self.create_components()

    @staticmethod
    def get_data_options(config: RunConfig) -> DataOptions:
        """The first stage's options configure the run's DataModule."""
        return {}

    def load_cached_result(self) -> bool:
        """Called if the stage has no checkpoint. Return whether it needs no training."""
        return False

    def format_announcement(self) -> str:
        """Return a message for the console before the first fit, if any."""
        return ""

    @abstractmethod
    def create_components(self) -> None:
        """Set `module`, and any other attribute. `data` may be replaced."""

    @abstractmethod
    def finalise(self, figure_directory: Path | None) -> StageResult:
        """Called on every rank after `fit`, also when the fit was already complete."""

    def embed(self, inputs: Tensor) -> Tensor:
        return self.module.backbone(inputs)


class StageRunner(Protocol):
    config: RunConfig

    def fit_stage(
        self, stage_type: type[Stage], index: int, previous: StageResult | None
    ) -> StageResult:
        """Fit or resume a stage. `index` names its checkpoint."""
