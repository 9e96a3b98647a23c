"""Calibrate the default's delivered model, and choose the images to label next."""

import numpy as np
from scipy.special import softmax

from datamodules.io.listing import UNLABELLED
from datamodules.splits import DatasetSplits
from experiments.methods import diagnostics
from experiments.training.stage import Calibration, FinalReview
from peerreview.recipe import Recipe
from peerreview.transduction import trust
from peerreview.transduction.few_shot import select_annotation_candidates
from peerreview.transduction.pipeline import Adaptation, Assessment

ANNOTATION_CANDIDATE_COUNT = 100


def review_final_model(
    adaptation: Adaptation,
    assessment: Assessment,
    logits: np.ndarray,
    source_only_logits: np.ndarray,
    splits: DatasetSplits,
    sets_threshold: bool,
    recipe: Recipe,
) -> tuple[FinalReview, Calibration]:
    """The logits and the results have a row for each pool image that the user did not label."""
    evidence, estimate = adaptation.evidence, assessment.estimate
    given_names = splits.images["given"].names
    rows = evidence.rows[len(given_names) :]
    scores, is_unknown = assessment.scores[rows], assessment.is_unknown[rows]
    is_distinct = np.zeros(len(rows), dtype=bool)
    is_distinct[np.unique(rows, return_index=True)[1]] = True
    is_counted = is_distinct & ~is_unknown

    indices, labels = np.arange(len(rows)), logits.argmax(axis=1)
    if not sets_threshold:  # A baseline's labels are not those that the estimate is for.
        probabilities = trust.calibrate_logits(np.log(scores.clip(1e-6)), estimate.value)
        ratio = probabilities[indices, labels][is_counted].mean() / estimate.value
        estimate = trust.AccuracyEstimate(*(float(min(ratio, 1) * value) for value in estimate))
    temperature = trust.fit_temperature(logits[is_counted], estimate.value)
    probabilities = softmax(logits / temperature, axis=1)
    source_only_probabilities = probabilities[indices, source_only_logits.argmax(axis=1)]
    candidates = select_annotation_candidates(
        adaptation.vectors, len(given_names), ANNOTATION_CANDIDATE_COUNT
    )
    pool_indices = np.flatnonzero(splits.get_pool_user_labels() == UNLABELLED)
    review = FinalReview(
        estimated_source_only_accuracy=float(source_only_probabilities[is_counted].mean()),
        reviewer_weights=_list_term_weights(adaptation, recipe),
        acceptance_threshold=trust.get_acceptance_threshold(estimate, recipe)
        if sets_threshold
        else None,
        disagreement=scores.max(axis=1) - scores[indices, labels],
        annotation_candidates=pool_indices[
            evidence.distinct_indices[candidates] - len(given_names)
        ],
        suspect_indices=assessment.suspect_rows,
    )
    warnings = diagnostics.list_warnings(
        labels[is_counted],
        splits.classes,
        estimate,
        class_count=evidence.class_count,
        suspect_names=[given_names[row] for row in assessment.suspect_rows],
    )
    return review, Calibration(temperature, estimate, warnings, is_unknown, is_distinct)


def _list_term_weights(adaptation: Adaptation, recipe: Recipe) -> dict[str, float]:
    network_weight = min(adaptation.network_weight, recipe.max_network_fraction)
    frozen_weight = 1 - network_weight
    name_scale = float(adaptation.model.name_scales.mean())
    has_names = bool(adaptation.evidence.target_cosines.any())
    return {
        "source": frozen_weight * recipe.source_weight,
        "class-names": frozen_weight * recipe.name_weight * name_scale if has_names else 0.0,
        "network": network_weight,
        "prototypes": recipe.prototype_weight,
        "graph": recipe.graph_weight,
        "domain-shift": adaptation.shift_fraction,
    }
