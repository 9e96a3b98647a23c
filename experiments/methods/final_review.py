"""The default's last look at its model: calibration, warnings, and what to label next."""

from functools import partial

import numpy as np
from scipy.special import softmax

from experiments.methods import diagnostics
from experiments.methods.evidence import EvidenceCollector
from experiments.training.stage import Calibration, FinalReview, StageResult
from peerreview.ensemble import calibration, few_shot
from peerreview.ensemble.calibration import AccuracyEstimate
from peerreview.ensemble.policy import ReviewerEnsemble

ANNOTATION_CANDIDATE_COUNT, ACCEPTANCE_RANGE = 100, (0.8, 0.95)


def review_final_model(
    ensemble: ReviewerEnsemble,
    collector: EvidenceCollector,
    previous: StageResult | None,
    sets_threshold: bool,
) -> tuple[FinalReview, Calibration]:
    store, head = collector.store, collector.head
    given, count = store.labels[store.given_indices], len(store.given_indices)
    adapted = (
        softmax(collector.predict_source_classes(), axis=1)
        if ensemble.adapted is None
        else ensemble.adapted
    )
    ensemble.consensus.refine(adapted, progress=1)  # For its weights, also after a resume.
    relevance, (scores, is_unknown) = collector.measure_relevance(), ensemble.apply_labels(adapted)
    estimate = _limit_estimate(ensemble.estimate_accuracy(adapted), collector, relevance)
    is_unknown[:count], suspect_names = False, []
    is_unknown &= not is_unknown[count:].all()
    if count:
        prior = ensemble.extend_classes(adapted)[:, : scores.shape[1]]
        estimate = calibration.update_estimate(
            estimate.value, prior[~is_unknown], scores[~is_unknown], given
        )
        names = collector.data.splits.images["given"].names
        suspects = few_shot.find_suspect_labels(scores, prior, given)
        suspect_names = [names[index] for index in suspects if given[index] < collector.class_count]

    logits, is_known = collector.map_target(collector.module)[count:], ~is_unknown[count:]
    temperature = calibration.fit_temperature(logits[is_known], estimate.value)
    labels, rows = logits.argmax(axis=1), np.arange(len(logits))
    predict = partial(
        head.compute_logits, mean=head.source_only_mean, weight=head.source_only_weight
    )
    source_only_labels = collector.map_target(predict)[count:].argmax(axis=1)
    source_only_accuracy = float(
        softmax(logits / temperature, axis=1)[rows, source_only_labels][is_known].mean()
    )
    if previous and previous.review:
        source_only_accuracy = previous.review.estimated_source_only_accuracy
    threshold = float(np.clip((1 + estimate.value) / 2, *ACCEPTANCE_RANGE))
    vectors, confidence = ensemble.target_vectors, scores.max(axis=1).clip(0, 1)
    review = FinalReview(
        estimated_source_only_accuracy=source_only_accuracy,
        reviewer_weights=ensemble.consensus.weights,
        acceptance_threshold=threshold if sets_threshold else None,
        disagreement=scores[count:].max(axis=1) - scores[count:][rows, labels],
        annotation_candidates=few_shot.select_annotation_candidates(
            vectors, confidence, count, ANNOTATION_CANDIDATE_COUNT
        ),
        independent_labels=list(ensemble.independent_labels.values()),
        vectors=vectors[count:],
    )
    warnings = diagnostics.list_warnings(
        labels[is_known], collector.data.classes, estimate.value, relevance, suspect_names
    )
    return review, Calibration(temperature, estimate, warnings, ~is_known)


def _limit_estimate(
    estimate: AccuracyEstimate, collector: EvidenceCollector, relevance: float
) -> AccuracyEstimate:
    if collector.fine_tuned:  # The other backbones are then known to be weak.
        estimate = estimate._replace(value=(estimate.low + estimate.high) / 2)
    if relevance < 1 or not len(collector.store.source_indices):
        ceiling = collector.get_accuracy_ceiling(relevance)
        estimate = AccuracyEstimate(*(min(value, ceiling) for value in estimate))
    return estimate
