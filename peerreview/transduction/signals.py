"""Label-free signals of how accurate the target's labels are."""

from typing import NamedTuple

import numpy as np

from peerreview.recipe import Recipe
from peerreview.transduction.evidence import Evidence
from peerreview.transduction.inference import Posterior
from peerreview.transduction.source_model import SourceModel


class TrustSignals(NamedTuple):
    consistency: float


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
    posterior: Posterior,
    is_known: np.ndarray,
    recipe: Recipe,
) -> TrustSignals:
    return TrustSignals(measure_graph_consistency(evidence, posterior.labels))
