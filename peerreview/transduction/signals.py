"""Label-free signals of how accurate the target's labels are."""

from typing import NamedTuple

import numpy as np

from peerreview.transduction.evidence import Evidence
from peerreview.transduction.inference import centre_target
from peerreview.transduction.source_model import SourceModel

AGREEMENT_OFFSET = 0.03  # Keeps the log odds finite at 0 and at 1.


class TrustSignals(NamedTuple):
    agreement_log_odds: float  # With the source's classifier on features that are not centred.
    log_output_ratio: float  # That classifier's output on the centred pool, relative to the source.
    training_accuracy: float  # Of that classifier.


def correct_for_chance(accuracy: float, class_count: int) -> float:
    return max((accuracy * class_count - 1) / (class_count - 1), 0)


def measure_graph_consistency(evidence: Evidence, labels: np.ndarray) -> float:
    """Return Cohen's kappa between the labels of neighbouring target images."""
    graph = evidence.graph[:, len(evidence.source) :].tocoo()
    agreement = graph.data @ (labels[graph.row] == labels[graph.col]) / max(graph.data.sum(), 1e-9)
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return float((agreement - chance) / max(1 - chance, 1e-3))


def measure_trust_signals(
    evidence: Evidence,
    model: SourceModel,
    shift_fraction: float,
    labels: np.ndarray,
    is_known: np.ndarray,
) -> TrustSignals:
    uncentred, centred = (
        centre_target(evidence, model, fraction)[is_known] @ model.weight
        for fraction in (0.0, shift_fraction)
    )
    agreement = float((uncentred.argmax(axis=1) == labels[is_known]).mean())
    agreement = correct_for_chance(agreement, evidence.class_count)
    odds = (agreement + AGREEMENT_OFFSET) / (1 - agreement + AGREEMENT_OFFSET)
    ratio = (np.square(centred).sum(axis=1).mean() + 1e-9) / (model.mean_square_output + 1e-9)
    return TrustSignals(
        agreement_log_odds=float(np.log(odds)),
        log_output_ratio=float(np.log(ratio) / 2),
        training_accuracy=correct_for_chance(model.training_accuracy, evidence.class_count),
    )
