"""Collect the per-image table that the labelling page reads."""

import numpy as np
from torch.nn import functional

from datamodules.base import AdaptationDataModule
from experiments.artifacts.details import TOP_CLASS_COUNT, ImageDetails
from experiments.artifacts.labels import PoolLabels
from experiments.runner.detector import PoolScores
from experiments.training.stage import FinalReview


def collect_details(
    data: AdaptationDataModule,
    labels: PoolLabels,
    probabilities: np.ndarray,
    scores: PoolScores,
    review: FinalReview | None,
) -> ImageDetails:
    images, store = data.splits.images, data.label_store
    order = np.array(sorted(range(len(labels.names)), key=labels.names.__getitem__))
    top_classes = np.argsort(-probabilities, axis=1, kind="stable")[:, :TOP_CLASS_COUNT]
    suspect_digests, queue = set(), np.zeros(0, dtype=int)
    if review:
        suspect_digests = {images["given"].digests[index] for index in review.suspect_indices}
        queue = np.argsort(order)[review.annotation_candidates]
    disagreement = np.zeros(len(order)) if labels.disagreement is None else labels.disagreement
    is_source = scores.reference_indices < len(store.source_indices)
    source_indices = scores.reference_indices[is_source]
    return ImageDetails(
        top_classes=top_classes[order].astype(np.int16),
        top_probabilities=np.take_along_axis(probabilities, top_classes, axis=1)[order],
        vectors=functional.normalize(scores.vectors).numpy()[order],
        is_suspect=np.array([digest in suspect_digests for digest in images["pool"].digests])[
            order
        ],
        is_disputed=disagreement[order] > 0,
        queue=queue,
        source_paths=np.array([images["source"].names[i] for i in source_indices], dtype=str),
        source_labels=store.labels[source_indices],
        source_vectors=functional.normalize(scores.reference_vectors).numpy()[is_source],
    )
