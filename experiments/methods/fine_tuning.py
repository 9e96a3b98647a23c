"""Stages that train a backbone: peer review, and MuVo with its baselines."""

from pathlib import Path

from torch import Tensor

from datamodules.base import DataOptions
from datamodules.errors import InputError
from datamodules.sampling.epoch_schedule import EpochSchedule
from experiments.config.schema import RunConfig
from experiments.models.encoders import create_trainable_encoder
from experiments.training.stage import Stage, StageResult
from muvo.baselines.decota import DecotaModule
from muvo.baselines.s3d import S3dModule, UnsupportedBackboneError
from muvo.module import MuvoModule
from peerreview.callback import SelfTrainingCallback
from peerreview.module import SupervisedModule


class PeerReviewStage(Stage):
    @staticmethod
    def get_data_options(config: RunConfig) -> DataOptions:
        schedule = EpochSchedule.from_step_count(config.steps, config.rounds + 1)
        return {"schedule": schedule, "crop_ratio": 1}

    def create_components(self) -> None:
        config, encoder = self.config, create_trainable_encoder(self.config)
        arguments = encoder, len(self.data.classes), config.training, config.steps
        self.module = SupervisedModule(*arguments, feature_dim=encoder.feature_dim)
        epochs, self.round_count = self.data.schedule.epochs_per_round, config.rounds + 1
        self.self_training = SelfTrainingCallback(config.review, epochs, config.rounds, config.seed)

    def finalise(self, figure_directory: Path | None) -> StageResult:
        return StageResult("the last round's model", self.module.backbone)


class MuvoStage(Stage):
    def create_components(self) -> None:
        config, encoder = self.config, create_trainable_encoder(self.config)
        arguments = encoder, len(self.data.classes), config.muvo
        store, baseline = self.data.label_store, config.muvo.baseline
        if baseline == "decota" and not len(store.get_labelled_target_indices()):
            raise InputError(
                "DECOTA trains a network on target labels. Pass --labels or --reviewed."
            )
        module_type = {"decota": DecotaModule, "s3d": S3dModule}.get(baseline, MuvoModule)
        try:
            self.module = module_type(
                *arguments, steps=config.steps, feature_dim=encoder.feature_dim
            )
        except UnsupportedBackboneError as error:
            raise InputError(f"--backbone {config.backbone} cannot be used: {error}") from None
        self.data.schedule = EpochSchedule.from_step_count(config.steps)
        if config.epoch_steps:
            self.data.schedule = EpochSchedule(config.steps, config.epoch_steps)

    def finalise(self, figure_directory: Path | None) -> StageResult:
        return StageResult("the last step's model", self.module.backbone)

    def embed(self, inputs: Tensor) -> Tensor:
        return self.module.embed(inputs)
