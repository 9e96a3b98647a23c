"""A run's warnings, each with the next step to take."""

from collections.abc import Sequence

import numpy as np

from datamodules.io.listing import UNKNOWN
from experiments.artifacts.result import RunWarning
from peerreview.transduction.signals import correct_for_chance
from peerreview.transduction.trust import AccuracyEstimate

COLLAPSE_FRACTION = 0.9
MIN_COLLAPSE_COUNT = 20
MIN_SUFFICIENT_ACCURACY = 0.85
MIN_ACCURACY_BEYOND_CHANCE = 0.2
MAX_LISTED_COUNT = 10
MANY_FLAGGED_FRACTION = 0.1


def is_collapsed(labels: np.ndarray) -> bool:
    return bool(
        np.bincount(labels).max() >= max(COLLAPSE_FRACTION * len(labels), MIN_COLLAPSE_COUNT)
    )


def list_class_warnings(added_classes: Sequence[str], is_flagged: np.ndarray) -> list[RunWarning]:
    messages = {}
    if names := [name for name in added_classes if name != UNKNOWN]:
        messages["new_classes"] = (
            f"Your labels add classes that the source lacks: {', '.join(names[:MAX_LISTED_COUNT])}."
        )
    if is_flagged.mean() >= MANY_FLAGGED_FRACTION:
        messages["unknown_images"] = (
            f"{is_flagged.mean():.0%} of the pool seems to belong to no class, and is flagged. "
            "Look at these images in the report, and label some of them."
        )
    return [RunWarning(code=code, message=message) for code, message in messages.items()]


def list_warnings(
    labels: np.ndarray,
    classes: Sequence[str],
    estimate: AccuracyEstimate,
    class_count: int,
    suspect_names: Sequence[str],
) -> list[RunWarning]:
    messages = {}
    if is_collapsed(labels):
        label = int(np.bincount(labels).argmax())
        messages["collapse"] = (
            f"{(labels == label).mean():.0%} of the pool is labelled '{classes[label]}'. Unless "
            "you expect that, label a few images and adapt again."
        )
    if correct_for_chance(estimate.value, class_count) < MIN_ACCURACY_BEYOND_CHANCE:
        messages["unlike_source"] = (
            f"The estimate, {estimate.value:.0%}, is close to chance, {1 / class_count:.0%}. Check "
            "that --target has images of the source's classes, and look at them in the report."
        )
    if estimate.value < MIN_SUFFICIENT_ACCURACY:
        messages["needs_labels"] = (
            f"The estimate, {estimate.value:.0%}, is below {MIN_SUFFICIENT_ACCURACY:.0%}. Label 30 "
            "more images, in the labelling page or in to_label.csv, and adapt again."
        )
    if suspect_names:
        messages["suspect_labels"] = (
            f"Check your labels of these images, which the model contradicts: "
            f"{', '.join(suspect_names[:MAX_LISTED_COUNT])}."
        )
    return [RunWarning(code=code, message=message) for code, message in messages.items()]
