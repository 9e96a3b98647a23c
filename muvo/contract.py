"""What the modules ask of a DataModule. Those in `datamodules` provide all of it."""

from collections.abc import Callable, Collection
from typing import Any, Protocol, TypedDict, runtime_checkable

from torch import Tensor

from muvo.framework import pl


class BatchSpecFields(TypedDict):
    """See `datamodules.BatchSpec`."""

    streams: Collection[str]
    warp: float
    augment_labelled: bool


@runtime_checkable
class PoolData(Protocol):
    """Only SLA and S3D need more than the batches."""

    label_store: Any

    def predict(self, function: Callable[[Tensor], Tensor], subset: str) -> Tensor:
        """Apply `function` to the split `subset`, on all ranks together."""

    def load_weak_views(self, indices: Tensor) -> Tensor:
        """`indices` are into the label store."""


def get_pool_data(trainer: pl.Trainer) -> PoolData:
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, PoolData):
        raise TypeError("SLA and S3D predict the pool. Pass a DatasetDataModule to `fit`.")
    return data
