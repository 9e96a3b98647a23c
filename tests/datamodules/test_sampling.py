import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import ClassBalancedBatchDataset, ConcatArray
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.indices import get_batch_indices, sample_balanced_indices
from tests.helpers import HYPOTHESIS_SETTINGS

label_lists = st.lists(st.integers(-1, 3), max_size=40).map(lambda rest: np.array([0, *rest]))


@HYPOTHESIS_SETTINGS
@given(label_lists, st.integers(0, 99))
def test_undersampling_cuts_to_the_smallest_class_without_repeats(labels, seed):
    indices = sample_balanced_indices(labels, "undersample", [seed])
    classes, sizes = np.unique(labels[labels >= 0], return_counts=True)
    assert sorted(labels[indices]) == sorted([*classes] * sizes.min())
    assert len(set(indices)) == len(indices)


@HYPOTHESIS_SETTINGS
@given(label_lists, st.integers(0, 99))
def test_oversampling_loses_no_image(labels, seed):
    indices = sample_balanced_indices(labels, "oversample", [seed])
    assert set(indices) == set(np.flatnonzero(labels >= 0))
    assert len(set(np.unique(labels[indices], return_counts=True)[1])) == 1


@HYPOTHESIS_SETTINGS
@given(st.integers(1, 30), st.integers(1, 40), st.integers(0, 99))
def test_each_pass_covers_every_index_once_in_any_access_order(count, size, seed):
    batches = [get_batch_indices(count, size, step, [seed]) for step in reversed(range(count))]
    passes = np.concatenate(batches[::-1]).reshape(size, count)
    assert (np.sort(passes) == np.arange(count)).all()


@HYPOTHESIS_SETTINGS
@given(st.integers(1, 90), st.integers(1, 30))
def test_epochs_cover_each_step_once_and_never_straddle_rounds(per_round, per_epoch):
    schedule = EpochSchedule(per_round, per_epoch)
    epochs = range(3 * schedule.epochs_per_round)
    assert [step for e in epochs for step in schedule.get_step_range(e)] == list(
        range(3 * per_round)
    )
    ends = [
        schedule.get_step_range(e).stop for e in epochs if (e + 1) % schedule.epochs_per_round == 0
    ]
    assert ends == [per_round, 2 * per_round, 3 * per_round]


def test_batches_pair_images_with_their_labels_and_split_between_processes():
    numbered = np.arange(8, dtype=np.uint8)[:, None, None, None] * np.ones((2, 2, 3), np.uint8)
    images = ConcatArray(numbered[:2], numbered[:0], numbered[2:])
    store = LabelStore(np.array([0, 1]), np.array([], dtype=int), np.full(6, -1))

    def create_batches(rank_slice):
        return ClassBalancedBatchDataset(
            images, store, 4, rank_slice, 0, 5, "undersample", torch.clone
        )

    def get_pairs(batch):
        return list(zip(batch.images[:, 0, 0, 0].tolist(), batch.labels.tolist(), strict=True))

    batches = create_batches(slice(None))
    assert set(get_pairs(batches[7])) == {(0, 0), (1, 1)}
    store.add_pseudo_labels(np.array([4, 7]), np.array([1, 0]))
    assert sorted(get_pairs(batches[7])) == [(0, 0), (1, 1), (4, 1), (7, 0)]
    assert get_pairs(create_batches(slice(1, None, 2))[7]) == get_pairs(batches[7])[1::2]
