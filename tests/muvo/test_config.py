import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from muvo.config import MuvoConfig, resolve_defaults
from muvo.schedules import Schedule
from tests.helpers import HYPOTHESIS_SETTINGS


@pytest.mark.parametrize(
    ("classes", "steps", "negatives", "bank_size"), [(65, 20_000, 16, 64), (126, 100_000, 36, 512)]
)
def test_defaults_reproduce_the_published_values(classes, steps, negatives, bank_size):
    actual = resolve_defaults(MuvoConfig(), classes, steps)
    assert (actual.negatives, actual.bank_size) == (negatives, bank_size)
    assert (actual.consistency_weight, actual.negative_weight, actual.affinity_weight) == (30, 1, 1)
    assert actual.clustering_weight == 1
    assert (actual.bank_momentum, actual.prototype_momentum) == (0.999, 0.999)


@HYPOTHESIS_SETTINGS
@given(st.integers(2, 2000), st.integers(1, 10**6))
def test_effective_weights_never_exceed_those_at_65_classes(classes, steps):
    actual = resolve_defaults(MuvoConfig(), classes, steps)
    assert 1 <= actual.negatives < classes
    assert actual.consistency_weight / classes <= 30 / 65 + 1e-9
    assert actual.negative_weight / (classes - 1) <= 1 / 64 + 1e-9
    schedule = Schedule(actual, steps)
    for step in torch.tensor([0, steps // 2, steps - 1]):
        assert 0 <= schedule.get_lr_factor(step) <= 1
        assert 0 < schedule.get_ramp_weight(step) <= 1


def test_threshold_decreases_with_the_class_count():
    thresholds = [resolve_defaults(MuvoConfig(), count, 600).threshold for count in (2, 7, 31, 126)]
    assert thresholds == sorted(set(thresholds), reverse=True)


def test_explicit_values_are_kept():
    assert (
        resolve_defaults(MuvoConfig(consistency_weight=0, negatives=3), 7, 10).consistency_weight
        == 0
    )


def test_domainnets_schedule():
    config = MuvoConfig(schedule="inverse-restart", warm_up=0.5, longest_ramp=2000)
    schedule = Schedule(config, 100_000)
    factors = [schedule.get_lr_factor(step) for step in torch.tensor([0, 49_999, 50_000, 60_000])]
    assert factors == pytest.approx([1, 0.261, 1, 2**-0.75], abs=1e-3)
    assert [
        schedule.get_ramp_weight(step) for step in torch.tensor([0, 2000, 9000])
    ] == pytest.approx([0.0067, 1, 1], abs=1e-4)
    assert [schedule.should_update_bank(step) for step in (47_999, 48_000)] == [False, True]
    assert [s for s in range(51_000) if schedule.should_predict_pool(s, 500)] == [50_000, 50_500]
