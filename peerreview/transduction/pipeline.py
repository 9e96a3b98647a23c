"""The default method, from features to scores for each target image."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from peerreview.recipe import Recipe
from peerreview.transduction import few_shot, shift, trust
from peerreview.transduction.evidence import Evidence, normalise_parts
from peerreview.transduction.inference import Posterior, infer_posterior
from peerreview.transduction.network import NetworkOutputs, weigh_network
from peerreview.transduction.open_set import detect_unknown_images
from peerreview.transduction.signals import measure_trust_signals
from peerreview.transduction.source_model import SourceModel, fit_source_model
from peerreview.transduction.trust import AccuracyEstimate


class Adaptation(NamedTuple):
    """The model before the regression on target labels. Rows are those of `evidence`."""

    evidence: Evidence
    model: SourceModel
    shift_fraction: float
    vectors: np.ndarray  # Of unit length, for comparing target images.
    unknown: np.ndarray  # The probability of belonging to no source class.
    posterior: Posterior
    estimate: AccuracyEstimate  # On the rows that are not unknown.
    network: NetworkOutputs | None = None
    network_weight: float = 0.0


class Assessment(NamedTuple):
    """Rows are those of the evidence. Labelled rows have leave-one-out scores."""

    scores: np.ndarray
    is_unknown: np.ndarray  # All false if `unknown` is one of the classes.
    estimate: AccuracyEstimate
    suspect_rows: np.ndarray


def adapt_without_labels(evidence: Evidence, recipe: Recipe) -> Adaptation:
    model = fit_source_model(evidence, recipe)
    shift_signals = shift.measure_shift_signals(evidence, model, recipe)
    shift_fraction = shift.estimate_shift_fraction(shift_signals, recipe)
    posterior = infer_posterior(evidence, model, shift_fraction, recipe)
    vectors = _compute_target_vectors(evidence)
    unknown = detect_unknown_images(evidence, vectors, recipe)
    accuracy = float(softmax(posterior.initial_logits, axis=1).max(axis=1).mean())
    if len(evidence.source):  # Otherwise only the names' own confidence is available.
        signals = measure_trust_signals(
            evidence, model, shift_fraction, posterior.labels, unknown <= 0.5
        )
        accuracy = trust.predict_accuracy(signals, evidence.class_count, recipe)
    estimate = trust.add_range(accuracy, recipe)
    return Adaptation(evidence, model, shift_fraction, vectors, unknown, posterior, estimate)


def add_network(
    frozen: Adaptation, network: NetworkOutputs, labels: np.ndarray, recipe: Recipe
) -> Adaptation:
    """The network replaces the source's and the names' terms in proportion to its weight."""
    evidence, model, shift_fraction = frozen.evidence, frozen.model, frozen.shift_fraction
    tuned = infer_posterior(evidence, model, shift_fraction, recipe, network.logits, 1.0)
    win_count = 0.0
    if len(labels):
        rows = np.flatnonzero(~network.is_trained[: len(labels)])
        wins, losses = ((p.labels[rows] == labels[rows]).sum() for p in (tuned, frozen.posterior))
        # Labels of only one model's errors would favour the other.
        win_count = float(wins - losses) * min(
            few_shot.measure_representativeness(labels, p.probabilities, frozen.estimate.value)
            for p in (tuned, frozen.posterior)
        )
    weight = weigh_network(evidence, frozen.posterior, network, shift_fraction, win_count, recipe)
    posterior = infer_posterior(evidence, model, shift_fraction, recipe, network.logits, weight)
    agreement = float((tuned.labels == network.logits.argmax(axis=1)).mean())
    accuracy = (1 - weight) * frozen.estimate.value + weight * agreement * network.source_accuracy
    # The network has memorised its training labels, so the regression could learn nothing there.
    logits = np.where(network.is_trained[:, None], frozen.posterior.logits, posterior.logits)
    # Target labels can use the network's features even if its classifier is wrong.
    fraction = 1 / (len(evidence.columns) + 1)
    parts = frozen.vectors * (1 - fraction) ** 0.5, network.vectors * fraction**0.5
    return frozen._replace(
        vectors=np.concatenate(parts, axis=1),
        posterior=posterior._replace(logits=logits),
        estimate=trust.add_range(accuracy, recipe),
        network=network,
        network_weight=weight,
    )


def infer_partially(adaptation: Adaptation, progress: float, recipe: Recipe) -> Posterior:
    """Return the posterior after the fraction `progress` of the iterations."""
    recipe = replace(recipe, iteration_count=round(progress * recipe.iteration_count))
    logits = adaptation.network.logits if adaptation.network else None
    return infer_posterior(*adaptation[:3], recipe, logits, adaptation.network_weight)


def apply_labels(
    adaptation: Adaptation,
    labels: np.ndarray,
    class_count: int,
    unknown_label: int | None,
    recipe: Recipe,
) -> Assessment:
    """`labels` are the first rows'. They may add classes, of which `unknown_label` is the last."""
    evidence, estimate = adaptation.evidence, adaptation.estimate

    def extend_classes(probabilities: np.ndarray) -> np.ndarray:
        """The last column is for unknown images."""
        added_count = class_count + (unknown_label is None) - probabilities.shape[1]
        extended = np.pad(
            probabilities * (1 - adaptation.unknown[:, None]), ((0, 0), (0, added_count))
        )
        extended[:, -1] = adaptation.unknown
        return extended

    scores = sharp = extend_classes(adaptation.posterior.probabilities)
    suspect_rows = np.zeros(0, dtype=int)
    if len(labels):
        calibrated = extend_classes(
            trust.calibrate_logits(adaptation.posterior.logits, estimate.value)
        )
        weight = few_shot.measure_representativeness(labels, sharp, estimate.value)
        # The labels overrule a calibrated prior more easily, which only a fair sample may do.
        prior = weight * calibrated + (1 - weight) * sharp
        features = few_shot.compute_regression_features(adaptation.vectors, evidence.graph, recipe)
        scores = few_shot.regress_residuals(features, prior, labels, weight, recipe)
        suspect_rows = few_shot.find_suspect_labels(scores, calibrated, labels)
        suspect_rows = suspect_rows[labels[suspect_rows] < evidence.class_count]
    is_unknown = scores.argmax(axis=1) == class_count
    is_unknown[: len(labels)] = False
    if is_unknown[len(labels) :].all():
        is_unknown[:] = False
    if 0 < len(labels) < len(scores):
        weights = np.full(len(labels), weight)
        if adaptation.network and adaptation.network_weight > 0.5:
            weights[adaptation.network.is_trained[: len(labels)]] = 0
        updated = trust.update_estimate(
            estimate, prior[~is_unknown], scores[~is_unknown], labels, weights
        )
        estimate = AccuracyEstimate(
            *(weight * np.array(updated) + (1 - weight) * np.array(estimate)).tolist()
        )
    return Assessment(scores[:, :class_count], is_unknown, estimate, suspect_rows)


def _compute_target_vectors(evidence: Evidence) -> np.ndarray:
    """Half whitening: each component is divided by the root of its standard deviation."""
    offsets = evidence.target - evidence.target.mean(axis=0)
    return normalise_parts(offsets / np.sqrt(offsets.std(axis=0) + 1e-6), evidence.columns)
