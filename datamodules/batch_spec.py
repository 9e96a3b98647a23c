"""What a LightningModule asks of a DataModule's training batches."""

from collections.abc import Collection
from dataclasses import dataclass, fields

from datamodules.errors import InputError
from datamodules.sampling.indices import Balance
from datamodules.sampling.multi_view import STREAMS


@dataclass(frozen=True)
class BatchSpec:
    """With `streams` a batch is a `MultiViewBatch`, and otherwise (images, labels)."""

    streams: Collection[str] | None = None
    warp: float = 0.0  # The strength of the strong views' affine transform.
    augment_labelled: bool = False  # Whether the labelled streams get the strong augmentation.
    balance: Balance = "oversample"  # For (images, labels).
    final_round: int | None = None  # For features: the only round with the user's target labels.

    def __post_init__(self) -> None:
        if unknown := set(self.streams or ()) - set(STREAMS):
            raise InputError(f"There is no stream {sorted(unknown)}. Choose from {STREAMS}.")


def read_batch_spec(module: object) -> BatchSpec:
    """A module's `batch_spec` is a `BatchSpec` or a dict of its fields. `streams` is one."""
    spec = getattr(module, "batch_spec", {})
    if isinstance(spec, BatchSpec):
        return spec
    names = [field.name for field in fields(BatchSpec)]
    if unknown := set(spec) - set(names):
        raise InputError(f"batch_spec has no key {sorted(unknown)}. Choose from {names}.")
    return BatchSpec(**{"streams": getattr(module, "streams", None), **spec})
