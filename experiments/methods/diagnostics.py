"""A run's warnings, each with the next step to take."""

from collections.abc import Sequence

import numpy as np

from datamodules.io.listing import UNKNOWN
from experiments.artifacts.result import RunWarning

COLLAPSE_FRACTION, MIN_COLLAPSE_COUNT, MIN_SUFFICIENT_ACCURACY, MAX_LISTED_COUNT = 0.9, 20, 0.85, 10
MANY_FLAGGED_FRACTION = 0.1


def is_collapsed(labels: np.ndarray) -> bool:
    return bool(
        np.bincount(labels).max() >= max(COLLAPSE_FRACTION * len(labels), MIN_COLLAPSE_COUNT)
    )


def list_class_warnings(added_classes: Sequence[str], is_flagged: np.ndarray) -> list[RunWarning]:
    messages = {}
    if names := [name for name in added_classes if name != UNKNOWN]:
        messages["new_classes"] = (
            f"--labels adds classes that the source lacks: {', '.join(names[:MAX_LISTED_COUNT])}. "
            "Check their spelling."
        )
    if is_flagged.mean() >= MANY_FLAGGED_FRACTION:
        messages["unknown_images"] = (
            f"{is_flagged.mean():.0%} of the pool seems to belong to no class, and is flagged. "
            "Look at these images in the report, and label some with `reshift label`."
        )
    return [RunWarning(code=code, message=message) for code, message in messages.items()]


def list_warnings(
    labels: np.ndarray,
    classes: Sequence[str],
    estimate: float,
    relevance: float,
    suspect_names: Sequence[str],
) -> list[RunWarning]:
    messages = {}
    if is_collapsed(labels):
        label = int(np.bincount(labels).argmax())
        messages["collapse"] = (
            f"{(labels == label).mean():.0%} of the pool is labelled '{classes[label]}'. Unless "
            "you expect that, label the first rows of to_label.csv, and pass it as --labels."
        )
    if relevance < 1:
        messages["unlike_source"] = (
            "The pool shows almost none of the differences between the source's classes. Check "
            "that --target has images of these classes, and look at them in the report."
        )
    if estimate < MIN_SUFFICIENT_ACCURACY:
        messages["needs_labels"] = (
            "This shift needs more target labels. Label 30 images with `reshift label`, or in "
            "to_label.csv, and adapt again."
        )
    if suspect_names:
        messages["suspect_labels"] = (
            f"Check the labels of these images in --labels, which the model contradicts: "
            f"{', '.join(suspect_names[:MAX_LISTED_COUNT])}."
        )
    return [RunWarning(code=code, message=message) for code, message in messages.items()]
