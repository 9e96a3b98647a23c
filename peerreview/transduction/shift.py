"""How much of the offset between the domains' means is the domain's, and how much the classes'.

Removing the whole offset would split a pool of one class. Removing none leaves the domain shift.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from peerreview.recipe import Recipe
from peerreview.transduction.evidence import Evidence
from peerreview.transduction.inference import infer_posterior
from peerreview.transduction.source_model import SourceModel


class ShiftSignals(NamedTuple):
    uncentred_skew: float  # The largest class fraction without centring: 0 if even, up to 1.
    log_offset: float  # The offset's length in the classifier's outputs, relative to a class's.


def measure_shift_signals(evidence: Evidence, model: SourceModel, recipe: Recipe) -> ShiftSignals:
    uncentred = infer_posterior(evidence, model, 0.0, recipe).probabilities.mean(axis=0)
    chance = 1 / evidence.class_count
    offset = np.linalg.norm((evidence.target.mean(axis=0) - model.centre) @ model.weight)
    class_offset = np.linalg.norm(model.class_offsets @ model.weight)
    class_offset /= np.sqrt(max(len(model.class_offsets), 1))
    return ShiftSignals(
        uncentred_skew=float((uncentred.max() - chance) / (1 - chance)),
        log_offset=float(np.log((offset + 1e-6) / (class_offset + 1e-6))),
    )


def estimate_shift_fraction(signals: ShiftSignals, recipe: Recipe) -> float:
    return float(expit(recipe.shift_intercept + np.dot(recipe.shift_coefficients, signals)))
