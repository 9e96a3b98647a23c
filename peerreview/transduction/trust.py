"""Estimates of accuracy: from label-free signals, and then from a few labels."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax

from peerreview.recipe import Recipe

MIN_TEMPERATURE = 0.05
MAX_TEMPERATURE = 500.0
MAX_ESTIMATE = 0.99  # At 1, every confidence would be 1, and would not rank the labels.
MARGIN_SLOPE = 6.0
NORMAL_QUANTILE = 1.645  # Ranges are 90% intervals.


class AccuracyEstimate(NamedTuple):
    value: float
    low: float
    high: float


def predict_accuracy(signals: tuple[float, ...], class_count: int, recipe: Recipe) -> float:
    """The logistic model predicts the accuracy beyond chance."""
    log_odds = recipe.accuracy_intercept + np.dot(recipe.accuracy_coefficients, signals)
    return float((1 + (class_count - 1) * expit(log_odds)) / class_count)


def add_range(accuracy: float, recipe: Recipe) -> AccuracyEstimate:
    """The range is symmetric in log odds, and reaches 1 if it passes `MAX_ESTIMATE`."""
    value = float(np.clip(accuracy, 1 - MAX_ESTIMATE, MAX_ESTIMATE))
    low, high = expit(logit(value) + np.array([-1, 1]) * recipe.accuracy_margin).tolist()
    return AccuracyEstimate(value, low, high if high < MAX_ESTIMATE else 1.0)


def update_estimate(
    estimate: AccuracyEstimate,
    prior: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    label_weights: np.ndarray,
) -> AccuracyEstimate:
    """Estimate the accuracy of `scores` on its unlabelled rows, from its leave-one-out first rows.

    Correctness is a logistic function of the margin. The intercept's prior gives the label-free
    probabilities `prior` their `estimate`, and each label updates it by its weight.
    """

    def compute_logits(values: np.ndarray) -> np.ndarray:
        return MARGIN_SLOPE * np.diff(np.partition(values, -2, axis=1)[:, -2:])[:, 0]

    def find_intercept(accuracy: float) -> float:
        return brentq(lambda c: expit(prior_logits + c).mean() - accuracy, -50, 50)

    prior_logits = compute_logits(prior).astype(float)
    start = find_intercept(estimate.value)
    precision = (NORMAL_QUANTILE / (start - find_intercept(estimate.low))) ** 2
    held_out, unlabelled = np.split(compute_logits(scores).astype(float), [len(labels)])
    is_correct = scores[: len(labels)].argmax(axis=1) == labels

    def compute_gradient(c: float) -> float:
        return label_weights @ (is_correct - expit(held_out + c)) - (c - start) * precision

    intercept = brentq(compute_gradient, -1e5, 1e5)
    fitted = expit(held_out + intercept)
    margin = NORMAL_QUANTILE * (label_weights @ (fitted * (1 - fitted)) + precision) ** -0.5
    value, low, high = (expit(unlabelled + intercept + c).mean() for c in (0, -margin, margin))
    value = min(value, MAX_ESTIMATE)
    return AccuracyEstimate(
        float(value), float(min(low, value)), float(high) if high < MAX_ESTIMATE else 1.0
    )


def fit_temperature(logits: np.ndarray, mean_confidence: float) -> float:
    """Return the temperature that gives `mean_confidence`, or the nearer bound if none does."""

    def compute_excess(log_temperature: float) -> float:
        return (
            softmax(logits / np.exp(log_temperature), axis=1).max(axis=1).mean() - mean_confidence
        )

    bounds = np.log([MIN_TEMPERATURE, MAX_TEMPERATURE])
    if compute_excess(bounds[1]) >= 0:
        return MAX_TEMPERATURE
    if compute_excess(bounds[0]) <= 0:
        return MIN_TEMPERATURE
    return float(np.exp(brentq(compute_excess, *bounds, xtol=1e-5)))


def calibrate_logits(logits: np.ndarray, accuracy: float) -> np.ndarray:
    return softmax(logits / np.float32(fit_temperature(logits, accuracy)), axis=1)


def get_acceptance_threshold(estimate: AccuracyEstimate, recipe: Recipe) -> float:
    if estimate.low < recipe.min_accepting_accuracy:
        return float("inf")
    return recipe.accepted_confidence
