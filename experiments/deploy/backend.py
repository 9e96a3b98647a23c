"""What `Predictor` needs of a model, whichever library runs it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from datamodules.io.decoding import DecodeOptions


class Backend(Protocol):
    classes: list[str]
    options: DecodeOptions
    batch_size: int
    summary: str  # The device and the precision, for the console.

    def predict_batch(self, images: np.ndarray) -> Sequence[Any]:
        """From uint8 (n, size, size, 3) to probabilities, confidences and OOD flags."""

    def map_batches(self, function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
        """Like `map`, with the concurrency that suits the library."""
