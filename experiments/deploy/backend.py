"""What `Predictor` needs of a model, whichever library runs it."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from datamodules.io.decoding import DecodeOptions
from experiments.artifacts.audit_result import CertifiedThreshold
from experiments.drift.reference import DriftReference

Batch = TypeVar("Batch")
Result = TypeVar("Result")


class BatchOutputs(NamedTuple):
    probabilities: np.ndarray
    confidence: np.ndarray
    is_ood: np.ndarray
    features: np.ndarray | None = None  # A model with a drift reference has them.


class Backend(Protocol):
    classes: list[str]
    options: DecodeOptions
    threshold: CertifiedThreshold | None
    drift_reference: DriftReference | None
    has_run_precision: bool  # Otherwise the features differ slightly from the reference's.
    batch_size: int
    summary: str  # The device and the precision, for the console.

    def predict_batch(self, images: np.ndarray) -> BatchOutputs:
        """`images` is uint8, of shape (n, size, size, 3)."""

    def map_batches(
        self, function: Callable[[Batch], Result], batches: Iterable[Batch]
    ) -> Iterator[Result]:
        """Like `map`, with the concurrency that suits the library."""
