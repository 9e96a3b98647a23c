"""The training DataLoader, whose dataset maps a step number to a whole batch."""

from collections.abc import Callable, Iterator
from typing import Any

from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.sampling.epoch_schedule import EpochSchedule

MAX_THREAD_COUNT = 4  # More threads would only contend for the GIL.


class StepSampler(DistributedSampler[int]):
    """Yields the current epoch's steps, which are the same on every rank.

    The dataset slices each batch by rank. The base class stops Lightning from sharding again.
    """

    def __init__(self, schedule: EpochSchedule, get_epoch: Callable[[], int]) -> None:
        self.get_steps = lambda: schedule.get_step_range(get_epoch())

    def __iter__(self) -> Iterator[int]:
        yield from self.get_steps()  # Lazy: Lightning calls `iter` before it restores the epoch.

    def __len__(self) -> int:
        return len(self.get_steps())


class ThreadedDataLoader(DataLoader[Any]):
    """Prefetches in threads, which start instantly, see new pseudo-labels and die with the run."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        thread_count = min(get_available_cpu_count(), MAX_THREAD_COUNT)
        return map_with_prefetch(self._load_batch, self.sampler, thread_count)

    def _load_batch(self, step: int) -> Any:
        batch = self.dataset[step]
        return apply_to_collection(batch, Tensor, Tensor.pin_memory) if self.pin_memory else batch
