"""`reshift distill`: fine-tune a small network on a finished run's class probabilities."""

from pathlib import Path

import numpy as np
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from sklearn.linear_model import ridge_regression
from torch import Tensor, nn

from datamodules.base import DataOptions
from datamodules.distillation import DistillationDataModule
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.schema import RunConfig
from experiments.models.encoders import create_trainable_encoder
from experiments.training.stage import Calibration, Stage, StageResult
from muvo.head import CosineHead
from muvo.module import MuvoModule
from peerreview.transduction.network import PROBABILITY_FLOOR
from peerreview.transduction.trust import AccuracyEstimate, fit_temperature

MAX_PROBE_IMAGE_COUNT, PROBE_PENALTY, EXTRA_OUTLIER_FRACTION = 4000, 0.15, 0.005


@torch.no_grad()
def fit_linear_probe(head: CosineHead, features: Tensor, soft_labels: Tensor) -> None:
    """Set `head` by ridge regression from `features` to the logits of `soft_labels`."""
    weight, bias, mean = head.bottleneck.weight, head.bottleneck.bias, features.mean(dim=0)
    projection = torch.zeros(weight.shape)
    nn.init.orthogonal_(projection[1:], generator=torch.Generator().manual_seed(0))
    weight.copy_(projection)
    bias.copy_(-projection @ mean)
    # The first unit is constant, and stands in for the bias that the classifier lacks.
    bias[0] = ((features - mean) @ projection.T).norm(dim=1).mean() + 1e-3
    logits = (soft_labels + PROBABILITY_FLOOR / soft_labels.shape[1]).log()
    embeddings = head.embed(features.to(weight.device)).cpu()
    targets = head.TEMPERATURE * (logits - logits.mean(dim=1, keepdim=True))
    coefficients = ridge_regression(embeddings.numpy(), targets.numpy(), PROBE_PENALTY)
    head.classifier.weight.copy_(torch.from_numpy(coefficients))


class DistillationStage(Stage):
    data: DistillationDataModule

    @staticmethod
    def get_data_options(config: RunConfig) -> DataOptions:
        return {"crop_ratio": 1}

    def create_components(self) -> None:
        assert self.previous and self.previous.teacher is not None
        config, encoder = self.config, create_trainable_encoder(self.config)
        arguments = encoder, len(self.data.classes), config.muvo
        self.module = MuvoModule(*arguments, steps=config.steps, feature_dim=encoder.feature_dim)
        self.teacher = self.previous.teacher
        self.data = DistillationDataModule(
            self.data, self.teacher.soft_labels, config.holdout, config.steps
        )
        self.callbacks = [LambdaCallback(on_train_start=self._initialise_head)]

    def _initialise_head(self, trainer: Trainer, module: MuvoModule) -> None:
        """A random head's gradients would distort the pretrained features."""
        if trainer.global_step == 0:
            indices = self.data.sample_training_indices(MAX_PROBE_IMAGE_COUNT)
            features = self.data.predict(module.backbone, indices)
            fit_linear_probe(module.head, features, self.data.soft_labels[indices])

    def finalise(self, figure_directory: Path | None) -> StageResult:
        for weight in self.module.backbone.parameters():  # Files then store them in half the space.
            weight.data = weight.data.half().float()
        is_unknown, indices = self.teacher.is_unknown, self.data.held_out_indices
        assert self.config.teacher
        teacher, estimate = RunDirectory(self.config.teacher).read_result(), None
        # A small network's distances have longer tails, so it would flag more than its teacher.
        calibration = Calibration(
            is_unknown=is_unknown[self.data.label_store.get_unlabelled_indices()],
            max_outlier_fraction=min(
                teacher.strangers / teacher.images["pool"] + EXTRA_OUTLIER_FRACTION, 1
            ),
        )
        result = StageResult(
            f"distilled from {self.config.teacher}", self.module.backbone, calibration=calibration
        )
        if not len(indices := indices[~is_unknown[indices]]):
            return result
        logits = self.data.predict(self.module, indices).numpy()
        labels, expected = logits.argmax(axis=1), self.teacher.probabilities[indices].numpy()
        agreement = float((labels == expected.argmax(axis=1)).mean())
        # If the teacher is calibrated, its probability of a label is that label's chance.
        accuracy = float(expected[np.arange(len(labels)), labels].mean())
        if teacher.estimated_accuracy:
            low, high = teacher.estimated_accuracy_range or (accuracy, accuracy)
            estimate = AccuracyEstimate(
                accuracy, min(low * agreement, accuracy), max(high, accuracy)
            )
        warnings = [w for w in teacher.warnings if w.code not in ("new_classes", "unknown_images")]
        calibration = calibration._replace(
            temperature=fit_temperature(logits, accuracy), estimate=estimate, warnings=warnings
        )
        return result._replace(calibration=calibration, teacher_agreement=agreement)
