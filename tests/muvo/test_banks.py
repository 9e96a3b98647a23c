from collections import deque

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from muvo.banks import ConfidenceBank, Prototypes, SourceBank, TargetCentroids
from muvo.losses.affinity import select_reliable_features
from muvo.losses.views import sample_negative_labels
from tests.helpers import HYPOTHESIS_SETTINGS
from tests.muvo import reference


def generate_batches(seed, count=25):
    generator = torch.Generator().manual_seed(seed)
    for _ in range(count):
        features = normalize(torch.randn(8, 4, generator=generator))
        labels = torch.randint(3, (8,), generator=generator)  # Class 3 never appears.
        yield features, labels, torch.rand(8, generator=generator) < 0.6


def test_confidence_bank_matches_worked_example():
    bank = ConfidenceBank(2)
    bank.update(torch.tensor([[1.0, 0.0], [0.6, 0.4]]), 0.9)
    assert bank.values.tolist() == pytest.approx([0.53, 0.47])


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 999))
def test_prototypes_follow_equation_14(seed):
    prototypes, expected = Prototypes(4, 4), torch.zeros(4, 4)
    for step, (features, labels, mask) in enumerate(generate_batches(seed)):
        prototypes.update(features, labels.where(mask, -1), 0.9, step)
        for c in labels[mask].unique():
            momentum = 0.9 if step >= 19 else 0
            updated = momentum * expected[c] + (1 - momentum) * reference.mean(
                list(features[mask & (labels == c)])
            )
            expected[c] = updated / updated.norm()
        torch.testing.assert_close(prototypes.values, expected)


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 999), st.integers(1, 6))
def test_the_source_bank_is_a_queue_for_each_class(seed, size):
    bank, queues = SourceBank(4, 4, size), [deque(maxlen=size) for _ in range(4)]
    for features, labels, mask in generate_batches(seed, 6):
        bank.update(features, labels.where(mask, -1))
        for feature, label in zip(features[mask], labels[mask], strict=True):
            queues[label].append(feature)
        sums, sizes = bank.get_sums_and_sizes(torch.arange(4))
        assert sizes.tolist() == [len(queue) for queue in queues]
        torch.testing.assert_close(sums, torch.stack([sum(q, torch.zeros(4)) for q in queues]))


def test_a_bank_entry_needs_prototype_prediction_and_label_to_agree():
    prototypes = torch.tensor([[1.0, 0], [0, 1], [0, 0]])
    features = torch.tensor([[0.8, 0.6], [0.6, 0.8], [1, 0], [1, 0], [-0.6, -0.8]])
    logits = torch.tensor([[9.0, 0, 0], [9, 0, 0], [0, 9, 0], [2, 0, 0], [0, 0, 9]])
    labels = torch.tensor([0, 0, 0, 0, 2])
    assert (
        select_reliable_features(features, logits, labels, prototypes, 0.95).tolist()
        == [True] + [False] * 4
    )
    assert not select_reliable_features(features, logits, labels, 0 * prototypes, 0.95).any()


def test_empty_class_uses_the_last_complete_assignment():
    centroids, features = TargetCentroids(2, 1), torch.tensor([[1.0], [2], [6]])
    for predicted, scale, expected in (
        ([0, 0, 0], 1, [3, 0]),
        ([0, 1, 1], 1, [1, 4]),
        ([0, 0, 0], 2, [6, 8]),
    ):
        centroids.update(scale * features, torch.tensor(predicted))
        assert centroids.values.flatten().tolist() == expected


@pytest.mark.parametrize(("repeat", "distinct"), [(False, 16), (True, 64 * (1 - (63 / 64) ** 16))])
def test_negatives_are_uniform_over_the_other_classes(repeat, distinct):
    torch.manual_seed(0)
    weak = torch.zeros(4000, 65)
    weak[:, 7] = 1
    mask = sample_negative_labels(weak, 16, repeat).float()
    assert mask.sum(dim=1).max() == 16
    assert mask.sum(dim=1).mean() == pytest.approx(distinct, abs=0.1)
    expected = [0 if c == 7 else distinct / 64 for c in range(65)]
    assert mask.mean(dim=0).tolist() == pytest.approx(expected, abs=0.03)
    assert not mask[:, 7].any()
