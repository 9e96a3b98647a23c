"""Fit a run's out-of-distribution detector. Every rank must call these functions."""

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from datamodules.sampling.datasets import ConcatArray
from datamodules.transforms.preprocessing import get_inference_batch_size
from experiments.models.ood import OodDetector, compute_contrast
from experiments.training.stage import Calibration, Stage

# The detector stores this many source images, and as many pool images.
REFERENCE_COUNT, MIN_REFERENCES_PER_CLASS = 1024, 16
MAX_SAMPLE_SIZE = 3000


def fit_detector(stage: Stage, calibration: Calibration) -> tuple[OodDetector, Tensor, Tensor]:
    """Return the detector, and the pool's logits and in-distribution scores."""
    data, store, backbone = stage.data, stage.data.label_store, stage.module.backbone
    classes = range(len(data.classes))
    count = max(REFERENCE_COUNT // len(classes), MIN_REFERENCES_PER_CLASS)
    labelled = np.concatenate([store.given_indices, store.source_indices])
    labels = store.labels[labelled]
    # Images are sorted by digest, so a prefix is a random sample.
    if len(without_images := np.setdiff1d(classes, store.labels[store.source_indices])):
        sample = store.pool_indices[:MAX_SAMPLE_SIZE]
        predicted = data.predict(stage.module, sample).argmax(dim=1).numpy()
        stands_in = np.isin(predicted, without_images)
        labelled, labels = (
            np.append(labelled, sample[stands_in]),
            np.append(labels, predicted[stands_in]),
        )
    by_class = [labelled[labels == label][:count] for label in np.unique(labels)]
    references = np.concatenate(by_class), store.pool_indices[: count * len(classes)]
    detector = OodDetector(*(data.predict(backbone, indices) for indices in references))
    if (is_unknown := calibration.is_unknown) is not None and is_unknown.any():
        masks = is_unknown, ~is_unknown
        rows = np.concatenate([np.flatnonzero(mask)[:MAX_SAMPLE_SIZE] for mask in masks])
        features = data.predict(backbone, store.pool_indices[store.pool_user_labels < 0][rows])
        detector.fit_unknown(features, torch.from_numpy(is_unknown[rows]))
    logits, scores = _score_split(stage, detector, "pool")
    reference = min(_compute_contrasts(data.pixels, i).median().item() for i in by_class)
    detector.fit(scores[0], scores[1], scores[3], reference, calibration.max_outlier_fraction)
    return detector, logits, detector(*scores)


def apply_detector(stage: Stage, detector: OodDetector, split: str) -> tuple[Tensor, Tensor]:
    """Return the split's logits and in-distribution scores."""
    logits, scores = _score_split(stage, detector, split)
    return logits, detector(*scores)


def _score_split(stage: Stage, detector: OodDetector, split: str) -> tuple[Tensor, list[Tensor]]:
    def compute_columns(inputs: Tensor) -> Tensor:
        features = stage.module.backbone(inputs)
        scores = detector.to(inputs.device).compute_scores(features)
        return torch.column_stack([*scores, stage.module.head(features).float()])

    columns, pixels = (
        stage.data.predict(compute_columns, split),
        ConcatArray(stage.data.splits.images[split].pixels),
    )
    detector.cpu()
    return columns[:, 3:], [*columns[:, :3].T, _compute_contrasts(pixels, np.arange(len(pixels)))]


def _compute_contrasts(pixels: ConcatArray, indices: np.ndarray) -> Tensor:
    chunks = gen_batches(
        len(indices), get_inference_batch_size(pixels.item_shape[0], torch.device("cpu"))
    )
    return torch.cat([compute_contrast(pixels[indices[chunk]]) for chunk in chunks])
