"""The default's main stage: reviewed self-training of a linear probe on frozen features."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import LambdaCallback
from torch import Tensor

from datamodules.base import AdaptationDataModule, DataOptions
from datamodules.io.listing import UNKNOWN
from datamodules.sampling.epoch_schedule import EpochSchedule
from experiments.config.schema import RunConfig
from experiments.methods import diagnostics
from experiments.methods.evidence import EvidenceCollector
from experiments.methods.features import FeatureExtractor
from experiments.methods.final_review import review_final_model
from experiments.reporting.embedding_plots import IMAGES_PER_DOMAIN, embed_2d, plot_round_embeddings
from experiments.training.stage import Calibration, Stage, StageResult
from peerreview.callback import SelfTrainingCallback
from peerreview.ensemble.policy import ReviewerEnsemble
from peerreview.linear_probe import LinearProbeModule

MAX_STEPS_PER_EPOCH = 200


class RoundPredictionRecorder(Callback):
    """Stores each round's labels for a sample of the pool, and the ensemble's latest output."""

    def __init__(self, ensemble: ReviewerEnsemble) -> None:
        self.labels: list[Tensor] = []
        self.ensemble = ensemble

    def state_dict(self) -> dict[str, Any]:
        adapted = self.ensemble.adapted
        return {"labels": self.labels} | (
            {} if adapted is None else {"adapted": torch.tensor(adapted)}
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.labels = state_dict["labels"]
        self.ensemble.adapted = state_dict["adapted"].numpy() if "adapted" in state_dict else None


class LinearProbeStage(Stage):
    """After fine-tuning it runs again, with the fine-tuned network as a further backbone."""

    @staticmethod
    def get_data_options(config: RunConfig) -> DataOptions:
        schedule = EpochSchedule(config.steps, min(config.steps, MAX_STEPS_PER_EPOCH))
        return {"schedule": schedule, "crop_ratio": 1}

    @staticmethod
    def is_required(
        config: RunConfig, data: AdaptationDataModule, previous: StageResult | None
    ) -> bool:
        return previous is None or previous.fine_tuned is not None

    def create_components(self) -> None:
        config, store = self.config, self.data.label_store
        store.clear_pseudo_labels()
        self.fine_tuned = self.previous.fine_tuned if self.previous else None
        self.extractor = FeatureExtractor(
            config, self.fine_tuned.state if self.fine_tuned else None
        )
        self.data = data = self.extractor.create_datamodule(self.data)
        has_ensemble = config.review.reviewer == "panel"
        self.final_round = config.rounds if has_ensemble and config.rounds else None
        shape = self.extractor.feature_dims, len(data.classes)
        self.module = LinearProbeModule(
            *shape, asdict(config.training), config.steps, self.final_round
        )
        self.collector = collector = EvidenceCollector(
            config, data, self.module, self.extractor.specs, self.fine_tuned
        )
        self.given_labels = store.labels[store.given_indices]
        labels = store.labels[store.source_indices], self.given_labels
        callables = collector.collect, collector.predict_source_classes
        is_added = data.classes[-1] == UNKNOWN and len(data.classes) > collector.class_count
        unknown_label = len(data.classes) - 1 if is_added else None
        self.ensemble = ReviewerEnsemble(
            *labels, *callables, config.panel, config.rounds, unknown_label
        )
        schedule = data.schedule.epochs_per_round, config.rounds, config.seed
        policy = self.ensemble if has_ensemble else None
        self.self_training = SelfTrainingCallback(config.review, *schedule, policy, has_ensemble)
        self.self_training.listeners.append(self._record_predictions)
        self.recorder, self.round_count = RoundPredictionRecorder(self.ensemble), config.rounds + 1
        self.callbacks = [
            self.recorder,
            LambdaCallback(setup=collector.label_classes_without_images),
        ]

    def finalise(self, figure_directory: Path | None) -> StageResult:
        trainer, collector = self.module.trainer, self.collector
        can_review = trainer.is_global_zero and len(collector.indices) > len(self.given_labels)
        selection = "the last round's model" + ", with a fine-tuned backbone" * bool(
            self.fine_tuned
        )
        result = StageResult(
            selection, self.extractor.create_encoder_to_save(), fine_tuned=self.fine_tuned
        )
        if trainer.strategy.broadcast(can_review and self._has_collapsed_in_training()):
            self.module.head.restore_source_only_state()
            self.ensemble.adapted = None
            selection = "the source-only model, since adaptation collapsed to one class"
            result = result._replace(selection=selection, kept_source_only=True)
        if can_review and figure_directory:
            self._plot_embedding(figure_directory / "map.png")
        outcome: Any = None, Calibration()
        if can_review:
            outcome = review_final_model(
                self.ensemble, collector, self.previous, bool(self.final_round)
            )
        review, fitted = trainer.strategy.broadcast(outcome)
        return result._replace(review=review, calibration=fitted)

    def _has_collapsed_in_training(self) -> bool:
        if len(self.given_labels) or self.module.label_shift.imbalance > 0.5:
            return False
        labels = self.collector.map_target(self.module).argmax(axis=1)
        initial = self.ensemble.consensus.initial.argmax(axis=1)
        return diagnostics.is_collapsed(labels) and (labels == initial).mean() < 0.7

    def _record_predictions(self, *_: Any) -> None:
        count = len(self.given_labels)
        # Images are sorted by digest, so a prefix is a random sample.
        logits = self.collector.map_target(self.module, count + IMAGES_PER_DOMAIN)
        self.recorder.labels.append(torch.from_numpy(logits[count:].argmax(axis=1)))

    def _plot_embedding(self, file: Path) -> None:
        store, backbones = self.data.label_store, self.ensemble.evidence.backbones.values()
        source = store.source_indices[:IMAGES_PER_DOMAIN]
        start = len(store.source_indices) + len(self.given_labels)
        rows = np.concatenate([source, start + np.arange(len(self.recorder.labels[0]))])
        points = embed_2d(
            np.concatenate([b.vectors[rows] for b in backbones], axis=1), self.config.seed
        )
        labels = [labels.numpy() for labels in self.recorder.labels]
        plot_round_embeddings(points, store.labels[source], labels, self.data.classes, file)
