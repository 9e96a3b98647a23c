"""Ordered `map` over threads, for work that releases the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def get_available_cpu_count() -> int:
    """Respect the affinity mask set by SLURM or taskset."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_compute_thread_count() -> int:
    """`OMP_NUM_THREADS` has a count for each nesting level. OpenMP ignores an invalid value."""
    first_level = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if first_level.isdecimal() and int(first_level) > 0:
        return int(first_level)
    return get_available_cpu_count()


def map_with_prefetch(
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Yield results in order, with at most two pending results per thread.

    A single item runs in the calling thread, since starting another adds latency.
    """
    first_items = list(islice(items := iter(items), 2))
    if len(first_items) < 2:
        yield from map(function, first_items)
        return
    pending_futures: deque[Future[Result]] = deque()
    executor = ThreadPoolExecutor(thread_count)
    try:
        for item in chain(first_items, items):
            pending_futures.append(executor.submit(function, item))
            if len(pending_futures) > 2 * thread_count:
                yield pending_futures.popleft().result()
        while pending_futures:
            yield pending_futures.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def map_batches_per_core(
    function: Callable[[Item], Result], batches: Iterable[Item], device: "torch.device"
) -> Iterator[Result]:
    """Run each batch on one core, which avoids synchronisation within layers.

    Rounding is then independent of the core count. A GPU gets one batch at a time.
    """
    import torch  # Decoding for an ONNX model needs only the functions above.

    core_count = torch.get_num_threads()

    def run_single_threaded(batch: Item) -> Result:
        if torch.get_num_threads() > 1:  # A redundant call would clear the kernel cache.
            torch.set_num_threads(1)
        return function(batch)

    try:
        thread_count = core_count if device.type == "cpu" else 1
        yield from map_with_prefetch(run_single_threaded, batches, thread_count)
    finally:
        torch.set_num_threads(core_count)  # New threads inherit the most recently set count.
