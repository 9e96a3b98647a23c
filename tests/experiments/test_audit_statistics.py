import numpy as np
import pytest
from scipy.stats import betabinom, binomtest, hypergeom

from experiments.artifacts.labels import LabelledImage
from experiments.audit import counts, sequences
from experiments.audit.evaluation import AuditedLabels


@pytest.mark.parametrize("successes", [0, 1, 37, 100])
def test_interval_for_a_huge_pool_is_clopper_pearson(successes):
    actual = np.divide(counts.compute_interval(successes, successes, 100, 10**6, 0.05), 10**6)
    assert actual == pytest.approx(binomtest(successes, 100).proportion_ci(0.95), abs=2e-5)


def test_a_complete_sample_leaves_no_uncertainty():
    assert counts.compute_interval(7, 7, 20, 20, 0.05) == (7, 7)
    assert counts.compute_interval(7, 9, 20, 20, 0.05) == (7, 9)


@pytest.mark.parametrize(("true_count", "missed", "extra"), [(3, 3, 0), (30, 5, 10), (200, 20, 3)])
def test_count_intervals_cover_the_truth(true_count, missed, extra):
    rng, indices = np.random.default_rng(0), np.arange(600)
    is_member, is_predicted = (
        indices < true_count,
        (indices >= missed) & (indices < true_count + extra),
    )
    samples = [rng.choice(600, 100, replace=False) for _ in range(1000)]
    results = [
        counts.estimate_class_count(is_predicted, s, is_member[s], is_member[s], 0.1)
        for s in samples
    ]
    assert np.mean([low <= true_count <= high for _, (low, high) in results]) >= 0.9
    assert np.mean([count.estimate for count in results]) == pytest.approx(true_count, abs=3)
    assert np.mean([np.ptp(count.interval) for count in results]) < 60


@pytest.mark.parametrize("seed", range(5))
def test_bounds_equal_a_search_over_every_count_and_every_prefix(seed):
    is_event = np.random.default_rng(seed).random(30) < 0.1 * seed
    remaining = set(range(81))
    for size in range(1, 31):
        k = int(is_event[:size].sum())
        evidence = sum(weight * betabinom.pmf(k, size, a, b) for weight, a, b in sequences.PRIOR)
        remaining &= {c for c in range(81) if hypergeom.pmf(k, 80, c, size) > 0.05 * evidence}
    assert sequences.compute_lower_bound(is_event, 80, 0.05) == min(remaining)
    assert sequences.compute_upper_bound(is_event, 80, 0.05) == max(remaining)


def create_labels(is_error, predicted="a"):
    """`is_error` is by falling confidence, which is not the order of the images."""
    ranks = np.random.default_rng(1).permutation(len(is_error))
    names = np.broadcast_to(predicted, len(ranks))
    images = [LabelledImage(str(r), str(names[r]), 1 - r / len(ranks), False, False) for r in ranks]
    answers = {i: "c" if is_error[r] else str(names[r]) for i, r in enumerate(ranks)}
    return AuditedLabels(images, ["a", "b", "c"]), answers, is_error[ranks]


def run_until_decided(labels, answers, order, precision=0.95, alpha=0.05, class_name=None):
    for size in range(5, len(order) + 5, 5):
        sample = labels.create_sample(order[:size], answers)
        certificate, indices = labels.certify(sample, class_name, precision, alpha)
        if certificate.status != "running":
            break
    return size, certificate, indices


def test_guarantee_holds_for_a_user_who_stops_at_the_worst_moment():
    """Every confident set is just below the precision, so any certificate is false."""
    labels, answers, _ = create_labels(np.arange(1000) % 5 == 0)
    rng, false_count = np.random.default_rng(0), 0
    for _ in range(300):
        sample = labels.create_sample(rng.permutation(1000)[:300], answers)
        false_count += labels.certify(sample, None, 0.801, 0.5)[0].size > 0
    assert 0 < false_count <= 0.5 * 300


def test_errors_among_the_least_confident_images_are_left_out():
    labels, answers, is_error = create_labels(np.arange(1000) >= 780)
    _, certificate, indices = run_until_decided(
        labels, answers, np.random.default_rng(0).permutation(1000)
    )
    assert certificate.status == "done" and len(indices) >= 750
    assert is_error[indices].mean() <= 0.05


def test_a_clean_pool_is_done_within_100_answers_and_a_poor_one_is_hopeless():
    order = np.random.default_rng(0).permutation(800)
    size, certificate, indices = run_until_decided(*create_labels(np.zeros(800, bool))[:2], order)
    assert (certificate.status, size <= 100, len(indices) >= 720) == ("done", True, True)
    size, certificate, _ = run_until_decided(*create_labels(np.arange(800) % 3 == 0)[:2], order)
    assert (certificate.status, size <= 100) == ("hopeless", True)


@pytest.mark.parametrize("size", [20, 60])
def test_the_projected_sample_is_about_what_it_takes(size):
    labels, answers, _ = create_labels(np.zeros(800, bool))
    order = np.random.default_rng(0).permutation(800)
    certificate, _ = labels.certify(labels.create_sample(order[:size], answers), None, 0.95, 0.05)
    required_size = run_until_decided(labels, answers, order)[0]
    assert size + certificate.additional_count == pytest.approx(required_size, abs=12)


def test_a_rare_class_needs_a_fifth_of_a_uniform_samples_answers():
    predicted = np.where(np.arange(5000) % 50 == 0, "b", "a")
    labels, answers, _ = create_labels(np.zeros(5000, bool), predicted)
    order = np.random.default_rng(0).permutation(5000)
    is_member = labels.predicted[order] == "b"
    size, certificate, _ = run_until_decided(labels, answers, order[is_member], class_name="b")
    assert certificate.size >= 90 and size <= np.flatnonzero(is_member)[size - 5] / 5


def test_class_intervals_cover_precision_and_recall():
    predicted = np.where(np.arange(600) % 4 == 0, "c", "a")
    labels, answers, _ = create_labels(np.arange(600) % 12 == 1, predicted)
    rng, intervals = np.random.default_rng(0), []
    for _ in range(500):
        sample = labels.create_sample(rng.permutation(600)[:300], answers)
        found, missed = (labels.measure_class(name, sample, None, 0.05) for name in "ca")
        intervals.append([found.recall_interval, missed.precision_interval])
    (lows, highs), expected = np.transpose(intervals, (2, 0, 1)), [150 / 200, 400 / 450]
    assert ((lows <= expected) & (expected <= highs)).mean(axis=0).min() >= 0.93
    assert (highs - lows).mean() < 0.2


def test_a_flagged_image_of_no_class_is_correct_under_any_name():
    images = [LabelledImage(str(i), "a", 0.1, False, True) for i in range(3)]
    sample = AuditedLabels(images, ["a"]).create_sample(
        np.arange(3), {0: "stapler", 1: "unknown", 2: "a"}
    )
    assert sample.is_error.tolist() == [False, False, True]
