"""Score one case under one recipe."""

from typing import NamedTuple

import numpy as np

from experiments.benchmarks.robustness.cases import Case
from peerreview.recipe import Recipe
from peerreview.transduction import pipeline, trust
from peerreview.transduction.inference import centre_target
from peerreview.transduction.signals import TrustSignals, measure_trust_signals
from peerreview.transduction.trust import AccuracyEstimate


class Accuracies(NamedTuple):
    """On the unlabelled images of known classes. A flagged one counts as an error."""

    accuracy: float
    balanced: float

    @property
    def objective(self) -> float:
        return (self.accuracy + self.balanced) / 2


class CaseScores(NamedTuple):
    adapted: Accuracies
    source_only: Accuracies  # The source's classifier, with no centring and no names.
    without_labels: Accuracies
    unflagged_accuracy: float  # What the estimate predicts.
    estimate: AccuracyEstimate
    signals: TrustSignals
    accepted_fraction: float
    accepted_precision: float  # 1 if nothing is accepted.


def measure_accuracies(case: Case, predictions: np.ndarray) -> Accuracies:
    """`predictions` has a label for each row of the evidence."""
    scored = slice(case.labelled_count, case.scored_count)
    labels, predictions = case.true_labels[scored], predictions[case.evidence.rows[scored]]
    is_known = labels < case.evidence.class_count
    labels, is_correct = labels[is_known], (predictions == labels)[is_known]
    counts = np.bincount(labels)
    recalls = np.bincount(labels, is_correct)[counts > 0] / counts[counts > 0]
    return Accuracies(float(is_correct.mean()), float(recalls.mean()))


def score_case(case: Case, recipe: Recipe) -> CaseScores:
    evidence, count = case.evidence, case.labelled_count
    adaptation = pipeline.adapt_without_labels(evidence, recipe)
    assessment = pipeline.apply_labels(
        adaptation, case.true_labels[:count], evidence.class_count, None, recipe
    )
    predictions = np.where(assessment.is_unknown, -1, assessment.scores.argmax(axis=1))
    is_counted = ~assessment.is_unknown & (np.arange(len(predictions)) >= count)
    is_correct = (predictions == case.true_labels[evidence.distinct_indices])[is_counted]
    logits = (assessment.scores if count else adaptation.posterior.logits)[is_counted]
    confidence = trust.calibrate_logits(logits, assessment.estimate.value).max(axis=1)
    is_accepted = confidence >= trust.get_acceptance_threshold(assessment.estimate, recipe)
    model, is_known = adaptation.model, adaptation.unknown <= 0.5
    source_outputs = centre_target(evidence, model, 0.0) @ model.weight
    return CaseScores(
        adapted=measure_accuracies(case, predictions),
        source_only=measure_accuracies(case, source_outputs.argmax(axis=1)),
        without_labels=measure_accuracies(
            case, np.where(is_known, adaptation.posterior.labels, -1)
        ),
        unflagged_accuracy=float(is_correct.mean()),
        estimate=assessment.estimate,
        signals=measure_trust_signals(
            evidence, model, adaptation.shift_fraction, adaptation.posterior.labels, is_known
        ),
        accepted_fraction=float(is_accepted.mean()),
        accepted_precision=float(is_correct[is_accepted].mean()) if is_accepted.any() else 1.0,
    )
