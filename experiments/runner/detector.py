"""Fit a run's out-of-distribution detector. Every rank must call these functions."""

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from datamodules.sampling.datasets import ConcatArray
from datamodules.transforms.preprocessing import get_inference_batch_size
from experiments.models.ood import IMAGE_RANK, FeatureScores, OodDetector, compute_contrast
from experiments.training.stage import Calibration, Stage

REFERENCE_COUNT = 1024  # Of labelled images, and as many pool images.
MIN_REFERENCES_PER_CLASS = 16
MAX_SAMPLE_SIZE = 3000


def fit_detector(stage: Stage, calibration: Calibration) -> tuple[OodDetector, Tensor, Tensor]:
    """Return the detector, and the pool's logits and in-distribution scores."""
    data, store, backbone = stage.data, stage.data.label_store, stage.module.backbone
    count_per_class = max(REFERENCE_COUNT // len(data.classes), MIN_REFERENCES_PER_CLASS)
    indices_by_class = _select_labelled_references(stage, count_per_class)
    labelled = data.predict(backbone, np.concatenate(indices_by_class))
    pool = data.predict(backbone, store.pool_indices[: count_per_class * len(data.classes)])
    detector = OodDetector(labelled, pool, IMAGE_RANK)
    detector.set_references(labelled, pool)
    if (is_unknown := calibration.is_unknown) is not None and is_unknown.any():
        unlabelled = store.pool_indices[store.pool_user_labels < 0]
        unknown = data.predict(backbone, unlabelled[is_unknown][:MAX_SAMPLE_SIZE])
        known = data.predict(backbone, unlabelled[~is_unknown][:MAX_SAMPLE_SIZE])
        features = torch.cat([unknown, known, labelled])
        detector.fit_unknown(features, torch.arange(len(features)) < len(unknown))
    logits, scores, contrast = _score_split(stage, detector, "pool")
    detector.fit_feature_thresholds(scores, calibration.max_outlier_fraction)
    class_contrasts = (_compute_contrasts(data.pixels, i).median().item() for i in indices_by_class)
    detector.fit_contrast_threshold(contrast, min(class_contrasts))
    return detector, logits, detector(scores, contrast)


def _select_labelled_references(stage: Stage, count_per_class: int) -> list[np.ndarray]:
    """A class without source images gets the pool images that are predicted as it.

    Images are sorted by digest, so a prefix is a random sample.
    """
    data, store = stage.data, stage.data.label_store
    indices = np.concatenate([store.given_indices, store.source_indices])
    labels = store.labels[indices]
    missing = np.setdiff1d(np.arange(len(data.classes)), store.labels[store.source_indices])
    if len(missing):
        sample = store.pool_indices[:MAX_SAMPLE_SIZE]
        predicted = data.predict(stage.module, sample).argmax(dim=1).numpy()
        is_substitute = np.isin(predicted, missing)
        indices = np.append(indices, sample[is_substitute])
        labels = np.append(labels, predicted[is_substitute])
    return [indices[labels == label][:count_per_class] for label in np.unique(labels)]


def apply_detector(stage: Stage, detector: OodDetector, split: str) -> tuple[Tensor, Tensor]:
    """Return the split's logits and in-distribution scores."""
    logits, scores, contrast = _score_split(stage, detector, split)
    return logits, detector(scores, contrast)


def _score_split(
    stage: Stage, detector: OodDetector, split: str
) -> tuple[Tensor, FeatureScores, Tensor]:
    """Return the logits, the detector's scores and the contrast."""

    def compute_columns(inputs: Tensor) -> Tensor:
        features = stage.module.backbone(inputs)
        scores = detector.to(inputs.device).compute_scores(features)
        return torch.column_stack([*scores, stage.module.head(features).float()])

    columns = stage.data.predict(compute_columns, split)
    detector.cpu()
    scores, logits = columns.tensor_split([len(FeatureScores._fields)], dim=1)
    pixels = ConcatArray(stage.data.splits.images[split].pixels)
    return logits, FeatureScores(*scores.T), _compute_contrasts(pixels, np.arange(len(pixels)))


def _compute_contrasts(pixels: ConcatArray, indices: np.ndarray) -> Tensor:
    chunks = gen_batches(
        len(indices), get_inference_batch_size(pixels.item_shape[0], torch.device("cpu"))
    )
    return torch.cat([compute_contrast(pixels[indices[chunk]]) for chunk in chunks])
