"""How far a fine-tuned network deserves to replace the frozen features' classifier."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from peerreview.recipe import Recipe
from peerreview.transduction.evidence import Evidence, normalise_rows
from peerreview.transduction.inference import Posterior
from peerreview.transduction.signals import correct_for_chance, measure_graph_consistency

PROBABILITY_FLOOR = 0.02  # Divided by the class count. The network alone excludes no class.


class NetworkOutputs(NamedTuple):
    """Rows are those of the evidence."""

    logits: np.ndarray
    vectors: np.ndarray
    is_trained: np.ndarray  # The network has trained on this row's target label.
    source_accuracy: float


class NetworkSignals(NamedTuple):
    source_accuracy: float  # Beyond chance, and with the pool's BatchNorm statistics.
    # The fraction of its inconsistency on the graph that the frozen classifier does not have.
    consistency_deficit: float


def create_network_outputs(
    logits: np.ndarray, features: np.ndarray, is_trained: np.ndarray, source_accuracy: float
) -> NetworkOutputs:
    floored = np.log(softmax(logits, axis=1) + np.float32(PROBABILITY_FLOOR / logits.shape[1]))
    vectors = normalise_rows(features - features.mean(axis=0))
    return NetworkOutputs(floored, vectors, is_trained, source_accuracy)


def measure_network_signals(
    evidence: Evidence, frozen: Posterior, network: NetworkOutputs
) -> NetworkSignals:
    network_score, frozen_score = (
        measure_graph_consistency(evidence, logits.argmax(axis=1))
        for logits in (network.logits, frozen.initial_logits)
    )
    return NetworkSignals(
        source_accuracy=correct_for_chance(network.source_accuracy, evidence.class_count),
        # Self-training makes even wrong labels consistent, so a surplus is no evidence.
        consistency_deficit=max(frozen_score - network_score, 0) / max(1 - network_score, 1e-3),
    )


def weigh_network(
    evidence: Evidence,
    frozen: Posterior,
    network: NetworkOutputs,
    shift_fraction: float,
    win_count: float,
    recipe: Recipe,
) -> float:
    """`win_count` is how many more target labels the network predicts than the frozen model.

    The network's BatchNorm centres the pool in full, which is right only for a pure domain shift.
    """
    signals = measure_network_signals(evidence, frozen, network)
    required_accuracy = recipe.required_network_accuracy * (1 + signals.consistency_deficit)
    log_odds = recipe.network_slope * (signals.source_accuracy - required_accuracy)
    probability = np.clip(shift_fraction * expit(log_odds), 0.01, 0.99)
    return float(expit(np.log(probability / (1 - probability)) + win_count))
