"""From a run's labels and the answers for a sample to the contents of audit.json."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from datamodules.io.listing import UNKNOWN
from experiments.artifacts.labels import LabelledImage
from experiments.audit import statistics
from experiments.audit.statistics import SKIPPED


class CountResult(BaseModel):
    predicted: int
    estimate: float
    interval: tuple[int, int]


class AuditResult(BaseModel):
    format: int = 1
    sample_count: int
    skipped_count: int
    population_count: int  # The images that the model labelled.
    confidence_level: float
    min_precision: float
    accuracy: float
    accuracy_interval: tuple[float, float]
    certified_count: int
    additional_sample_count: int | None  # If nothing is certified, and more labels would help.
    class_counts: dict[str, CountResult]


def evaluate_sample(
    images: Sequence[LabelledImage],
    classes: Sequence[str],
    answers: dict[int, str],
    min_precision: float,
    confidence_level: float,
    look_index: int,
) -> tuple[AuditResult, list[LabelledImage]]:
    """Return the result and the certified rows. `answers` index the images that are not given."""
    given = Counter(image.label for image in images if image.is_given)
    images = [image for image in images if not image.is_given]
    alpha, next_alpha = (statistics.spend_alpha(confidence_level, look_index + i) for i in (0, 1))
    predicted = np.array([image.answer for image in images])
    sample, labels = np.array(list(answers)), np.array(list(answers.values()))
    is_skipped, is_error = labels == SKIPPED, labels != predicted[sample]
    correct_count, skipped_count = int((~is_error).sum()), int(is_skipped.sum())
    low, high = statistics.compute_interval(
        correct_count, correct_count + skipped_count, len(sample), len(images), alpha
    )

    order = np.argsort([np.inf if i.is_flagged else -i.confidence for i in images], kind="stable")
    ranked = statistics.RankedSample(
        np.argsort(order)[sample],
        is_error,
        sum(not i.is_flagged for i in images),
        len(images),
    )
    certified_count = statistics.count_certified_labels(ranked, min_precision, alpha)
    # Leaving out the labels that are known to be wrong can only raise the precision.
    indices = np.setdiff1d(order[:certified_count], sample[is_error & ~is_skipped])
    required = (
        None
        if len(indices)
        else statistics.estimate_required_size(ranked, min_precision, next_alpha)
    )

    counts = {}
    for name in dict.fromkeys(
        [*classes, *sorted({*labels.tolist(), *predicted.tolist(), UNKNOWN} - {SKIPPED})]
    ):
        is_certain = labels == name
        estimate, interval = statistics.estimate_class_count(
            predicted == name, sample, is_certain, is_certain | is_skipped, alpha
        )
        counts[name] = CountResult(
            predicted=int((predicted == name).sum()) + given[name],
            estimate=round(estimate + given[name], 1),
            interval=(interval[0] + given[name], interval[1] + given[name]),
        )
    result = AuditResult(
        sample_count=len(sample),
        skipped_count=skipped_count,
        population_count=len(images),
        confidence_level=confidence_level,
        min_precision=min_precision,
        accuracy=correct_count / len(sample),
        accuracy_interval=(low / len(images), high / len(images)),
        certified_count=len(indices),
        additional_sample_count=required and required - len(sample),
        class_counts=counts,
    )
    return result, [images[index] for index in indices]


def format_result(result: AuditResult) -> list[str]:
    low, high = result.accuracy_interval
    level, precision = (
        f"{100 * value:g}%" for value in (result.confidence_level, result.min_precision)
    )
    lines = [
        f"Accuracy: {result.accuracy:.1%} on {result.sample_count:,} images; {low:.1%} to "
        f"{high:.1%} at {level} confidence."
    ]
    if result.skipped_count:
        lines.append(f"Rows without a label, which count as errors: {result.skipped_count:,}.")
    if result.certified_count:
        return [
            *lines,
            f"Certified at {precision} precision: {result.certified_count:,} of "
            f"{result.population_count:,} labels.",
        ]
    if result.skipped_count:
        advice = "Label the remaining rows first."
    elif count := result.additional_sample_count:
        advice = (
            f"About {count:,} more labels would certify some: use --size "
            f"{result.sample_count + count}."
        )
    else:
        advice = (
            "A larger sample is unlikely to help: label more images and adapt again, or lower "
            "--min-precision."
        )
    return [*lines, f"No label can be certified at {precision} precision. {advice}"]
