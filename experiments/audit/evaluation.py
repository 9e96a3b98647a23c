"""From a run's labels and the answers so far to certificates, accuracy and per-class metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from datamodules.io.listing import UNKNOWN, normalise_class_name
from experiments.artifacts.audit_result import ClassMetrics, CountResult
from experiments.artifacts.labels import LabelledImage
from experiments.audit.certification import Certificate, RankedSample, certify_labels
from experiments.audit.counts import estimate_class_count
from experiments.audit.sequences import compute_lower_bound, compute_upper_bound

SKIPPED = ""


class Sample(NamedTuple):
    """A uniform random sequence from a population, up to its last answered image."""

    indices: np.ndarray
    answers: np.ndarray
    is_error: np.ndarray  # The answer contradicts the label.
    is_skipped: np.ndarray

    def select(self, mask: np.ndarray) -> "Sample":
        return Sample(*(values[mask] for values in self))


class AuditedLabels:
    """The images that the model labelled. Indices refer to `images`.

    With `has_more_classes`, any answer may be a class of the model that `classes` lacks.
    """

    def __init__(
        self,
        images: Sequence[LabelledImage],
        classes: Sequence[str],
        has_more_classes: bool = False,
    ) -> None:
        self.has_more_classes = has_more_classes
        self.images, self.classes = [image for image in images if not image.is_given], classes
        self.given_counts = Counter(image.label for image in images if image.is_given)
        self.unknown = next((c for c in classes if normalise_class_name(c) == UNKNOWN), UNKNOWN)
        self.is_flagged = np.array([image.is_flagged for image in self.images], dtype=bool)
        labels = np.array([image.label for image in self.images], dtype=str)
        self.predicted = np.where(self.is_flagged, self.unknown, labels)

    @cached_property
    def _confidence_order(self) -> np.ndarray:
        confidence = np.array([image.confidence for image in self.images])
        return np.argsort(np.where(self.is_flagged, np.inf, -confidence), kind="stable")

    def _is_class(self, answers: np.ndarray) -> np.ndarray:
        return np.isin(answers, self.classes) | self.has_more_classes

    def _rank_images(self, class_name: str | None) -> np.ndarray:
        order = self._confidence_order
        return order if class_name is None else order[self.predicted[order] == class_name]

    def find_threshold(self, certified_count: int, class_name: str | None) -> float | None:
        """Return the lowest confidence that only certified images reach."""
        order = self._rank_images(class_name)
        values = [self.images[index].confidence for index in order[~self.is_flagged[order]]]
        highest_uncertified = max(values[certified_count:], default=-1)
        return min((value for value in values if value > highest_uncertified), default=None)

    def create_sample(self, order: np.ndarray, answers: Mapping[int, str]) -> Sample:
        """`order` is the requested sequence. An unanswered image before the last answer is skipped.

        An answer that is no class of the model means the same as `unknown`.
        """
        labels = np.array([answers.get(index, SKIPPED) for index in order.tolist()], dtype=str)
        size = int(np.flatnonzero(labels != SKIPPED).max(initial=-1)) + 1
        indices, labels = order[:size], labels[:size]
        is_skipped = labels == SKIPPED
        expected = np.where(self._is_class(labels), labels, self.unknown)
        is_error = (expected != self.predicted[indices]) & ~is_skipped
        return Sample(indices, labels, is_error, is_skipped)

    def rank_sample(
        self, sample: Sample, class_name: str | None
    ) -> tuple[np.ndarray, RankedSample]:
        """Also return the population's indices by rank: all, or those labelled `class_name`."""
        order = self._rank_images(class_name)
        ranks = np.empty(len(self.images), dtype=int)
        ranks[order] = np.arange(len(order))
        return order, RankedSample(
            ranks=ranks[sample.indices],
            is_error=sample.is_error | sample.is_skipped,
            candidate_count=int((~self.is_flagged[order]).sum()),
            population=len(order),
        )

    def certify(
        self, sample: Sample, class_name: str | None, min_precision: float, alpha: float
    ) -> tuple[Certificate, np.ndarray]:
        """Return the certificate and its indices."""
        order, ranked = self.rank_sample(sample, class_name)
        certificate = certify_labels(ranked, min_precision, alpha)
        # Leaving out the labels that are known to be wrong can only raise the precision.
        return certificate, np.setdiff1d(order[: certificate.size], sample.indices[sample.is_error])

    def bound_accuracy(self, sample: Sample, alpha: float) -> tuple[float, float]:
        low, high = _bound_correct_count(sample, len(self.images), alpha)
        return low / len(self.images), high / len(self.images)

    def list_class_names(self, sample: Sample) -> list[str]:
        others = {*sample.answers.tolist(), self.unknown} - {SKIPPED}
        return list(dict.fromkeys([*self.classes, *sorted(others)]))

    def estimate_count(self, name: str, sample: Sample, alpha: float) -> CountResult:
        is_predicted, is_certain = self.predicted == name, sample.answers == name
        estimate, (low, high) = estimate_class_count(
            is_predicted, sample.indices, is_certain, is_certain | sample.is_skipped, alpha
        )
        given_count = self.given_counts[name]
        return CountResult(
            predicted=int(is_predicted.sum()) + given_count,
            estimate=round(estimate + given_count, 1),
            interval=(low + given_count, high + given_count),
        )

    def measure_class(
        self, name: str, uniform: Sample, class_sample: Sample | None, alpha: float
    ) -> ClassMetrics:
        """Recall needs the missed images, which only the uniform sample can find."""
        is_predicted = self.predicted == name
        predicted_count = int(is_predicted.sum())
        inside = class_sample or uniform.select(is_predicted[uniform.indices])
        outside = uniform.select(~is_predicted[uniform.indices])
        is_missed = outside.answers == name
        if name == self.unknown:
            is_missed |= ~self._is_class(outside.answers) & ~outside.is_skipped
        other_count = len(self.images) - predicted_count
        min_missed = compute_lower_bound(is_missed, other_count, alpha / 2)
        max_missed = compute_upper_bound(is_missed | outside.is_skipped, other_count, alpha / 2)
        min_found, max_found = _bound_correct_count(inside, predicted_count, alpha / 2)
        low, high = _bound_correct_count(inside, predicted_count, alpha)
        return ClassMetrics(
            predicted_count=predicted_count,
            sample_count=len(inside.indices),
            correct_count=int((~inside.is_error & ~inside.is_skipped).sum()),
            missed_count=int(is_missed.sum()),
            precision_interval=(low / (predicted_count or 1), _divide(high, predicted_count)),
            recall_interval=(
                min_found / (min_found + max_missed or 1),
                _divide(max_found, max_found + min_missed),
            ),
        )


def _bound_correct_count(sample: Sample, population: int, alpha: float) -> tuple[int, int]:
    """A skipped image counts against each bound."""
    max_errors = compute_upper_bound(sample.is_error | sample.is_skipped, population, alpha)
    min_errors = compute_lower_bound(sample.is_error, population, alpha)
    low, high = sorted((population - max_errors, population - min_errors))
    return low, high


def _divide(count: int, total: int) -> float:
    """The upper bound of an undefined fraction is 1."""
    return count / total if total else 1.0
