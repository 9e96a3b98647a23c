"""The default's main stage: a linear probe on frozen features learns the reviewed labels."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import LambdaCallback
from torch import Tensor

from datamodules.base import DataOptions
from datamodules.features import FeatureDataModule
from datamodules.io.listing import UNKNOWN
from datamodules.sampling.epoch_schedule import EpochSchedule
from experiments.config.schema import RunConfig
from experiments.methods.feature_set import create_feature_set
from experiments.methods.features import FeatureExtractor
from experiments.methods.final_review import review_final_model
from experiments.reporting.embedding_plots import IMAGES_PER_DOMAIN, embed_2d, plot_round_embeddings
from experiments.training.stage import Stage, StageResult
from peerreview.callback import SelfTrainingCallback
from peerreview.linear_probe import LinearProbeModule
from peerreview.recipe import Recipe
from peerreview.review import ReviewResult
from peerreview.transduction import pipeline
from peerreview.transduction.evidence import build_evidence, whiten_components
from peerreview.transduction.policy import TransductivePolicy

MAX_STEPS_PER_EPOCH = 200


def create_recipe(config: RunConfig) -> Recipe:
    return Recipe().remove_component(config.panel.without)


class RoundPredictionRecorder(Callback):
    """Stores each round's labels for a sample of the pool, for the plot."""

    def __init__(self) -> None:
        self.labels: list[Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.labels = state_dict["labels"]


class LinearProbeStage(Stage):
    """After fine-tuning it runs again, with the fine-tuned network as a further backbone."""

    data: FeatureDataModule

    @staticmethod
    def get_data_options(config: RunConfig) -> DataOptions:
        schedule = EpochSchedule(config.steps, min(config.steps, MAX_STEPS_PER_EPOCH))
        return {"schedule": schedule, "crop_ratio": 1}

    def create_components(self) -> None:
        config, self.store = self.config, self.data.label_store
        self.store.clear_pseudo_labels()
        self.target_indices, self.recipe = self.store.get_target_indices(), create_recipe(config)
        self.fine_tuned = self.previous.fine_tuned if self.previous else None
        self.extractor = FeatureExtractor(
            config, self.fine_tuned.state if self.fine_tuned else None
        )
        self.data = self.extractor.create_datamodule(self.data)
        is_default = config.review.reviewer == "panel"
        self.module = LinearProbeModule(
            self.extractor.feature_dims,
            num_classes=len(self.data.classes),
            config=asdict(config.training),
            steps_per_round=config.steps,
            final_round=config.rounds if is_default and config.rounds else None,
        )
        self.self_training = SelfTrainingCallback(
            config.review,
            epochs_per_round=self.data.schedule.epochs_per_round,
            max_rounds=config.rounds,
            seed=config.seed,
            policy=self._review if is_default else None,
            revise_labels=is_default,
        )
        self.self_training.listeners.append(self._record_predictions)
        self.recorder, self.round_count = RoundPredictionRecorder(), config.rounds + 1
        self.callbacks = [self.recorder, LambdaCallback(setup=self._run_method)]

    def _run_method(self, *_: Any, **__: Any) -> None:
        """It runs once the features are extracted. Being deterministic, it needs no checkpoint."""
        labels, recipe = self.store.labels[self.store.given_indices], self.recipe
        if self.previous and self.previous.adaptation and self.fine_tuned:
            frozen, outputs = self.previous.adaptation, self.fine_tuned.outputs
            adaptation = pipeline.add_network(frozen, outputs, labels, recipe)
        else:
            evidence = build_evidence(create_feature_set(self.config, self.data), recipe)
            adaptation = pipeline.adapt_without_labels(evidence, recipe)
        classes = self.data.classes
        adds_unknown = UNKNOWN in classes[adaptation.evidence.class_count :]
        assessment = pipeline.apply_labels(
            adaptation, labels, len(classes), len(classes) - 1 if adds_unknown else None, recipe
        )
        # Every rank takes rank zero's result, in case their processors round differently.
        self.adaptation, self.assessment = self.module.trainer.strategy.broadcast(
            (adaptation, assessment)
        )
        distinct_indices = self.target_indices[self.adaptation.evidence.distinct_indices]
        self.module.set_domain_means(
            self.data.inputs,
            self.store.labels[self.store.source_indices],
            distinct_indices,
            self.adaptation.shift_fraction,
        )
        self._label_classes_without_images(distinct_indices)

    def _label_classes_without_images(self, indices: np.ndarray) -> None:
        """Give round 0 examples of every class: pool images that its name describes best."""
        labels = self.adaptation.posterior.initial_logits.argmax(axis=1)
        is_selected = ~self.adaptation.model.has_images[labels]
        is_selected[: len(self.store.given_indices)] = False
        self.store.add_pseudo_labels(indices[is_selected], labels[is_selected])

    def _review(self, *arguments: Any) -> ReviewResult:
        policy = TransductivePolicy(
            self.adaptation,
            self.assessment,
            self.recipe,
            round_count=self.config.rounds,
            first_fraction=self.config.panel.first_share,
        )
        return policy(*arguments)

    def finalise(self, figure_directory: Path | None) -> StageResult:
        selection = "the last round's model"
        if self.fine_tuned:
            weight = self.adaptation.network_weight
            selection += f", with a fine-tuned backbone of weight {weight:.2f}"
        encoder = self.extractor.create_encoder_to_save()
        result = StageResult(
            selection, encoder, fine_tuned=self.fine_tuned, adaptation=self.adaptation
        )
        if not len(indices := self.target_indices[len(self.store.given_indices) :]):
            return result
        if figure_directory and self.module.trainer.is_global_zero:
            self._plot_embedding(figure_directory / "map.png")
        review, calibration = review_final_model(
            self.adaptation,
            self.assessment,
            logits=self.data.predict(self.module, indices).numpy(),
            source_only_logits=self.data.predict(
                self.module.head.predict_source_only, indices
            ).numpy(),
            splits=self.data.splits,
            sets_threshold=self.module.final_round is not None,
            recipe=self.recipe,
        )
        if self.previous and self.previous.review:
            accuracy = self.previous.review.estimated_source_only_accuracy
            review = review._replace(estimated_source_only_accuracy=accuracy)
        frozen_feature_count = self.data.columns[len(self.config.backbones) - 1].stop
        calibration = calibration._replace(frozen_feature_count=frozen_feature_count)
        return result._replace(review=review, calibration=calibration)

    def _record_predictions(self, *_: Any) -> None:
        # Images are sorted by digest, so a prefix is a random sample.
        indices = self.target_indices[len(self.store.given_indices) :][:IMAGES_PER_DOMAIN]
        if len(indices):
            self.recorder.labels.append(self.data.predict(self.module, indices).argmax(dim=1))

    def _plot_embedding(self, file: Path) -> None:
        evidence = self.adaptation.evidence
        rows = evidence.rows[len(self.store.given_indices) :][:IMAGES_PER_DOMAIN]
        source = self.store.source_indices[:IMAGES_PER_DOMAIN]
        vectors = np.concatenate([evidence.source[source], evidence.target[rows]])
        points = embed_2d(whiten_components(vectors, evidence.columns), self.config.seed)
        labels = [labels.numpy() for labels in self.recorder.labels]
        plot_round_embeddings(points, self.store.labels[source], labels, self.data.classes, file)
