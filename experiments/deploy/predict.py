"""Batched prediction for new images."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datamodules.io.decoding import DecodeFailure, decode_images
from experiments.config.schema import Accelerator, Precision
from experiments.deploy.backend import Backend, BatchOutputs
from experiments.deploy.inputs import (
    ImageInput,
    PathLike,
    SkipHandler,
    Source,
    expand_inputs,
    iterate_pages,
    list_input_files,
    warn_skipped,
)
from experiments.drift.monitor import BatchSums, DriftReport, detect_drift, measure_batch
from experiments.extras import require_extra, require_training_libraries
from experiments.process_state import preserve_process_state

DecodedBatch = list[tuple[str | None, np.ndarray]]


class Prediction(NamedTuple):
    path: str | None  # None for an image in memory.
    label: str
    confidence: float
    stranger: bool  # Out of distribution: blank, or unlike every class.
    probabilities: dict[str, float]
    above_threshold: bool | None = None  # None unless the run has been audited.


class DriftMonitor:
    """Accumulates the statistics of the images of one call."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._sums: BatchSums | None = None

    def add_batch(self, sums: BatchSums) -> None:
        self._sums = sums if self._sums is None else self._sums.merge(sums)

    def create_report(self) -> DriftReport:
        backend = self._backend
        if backend.drift_reference is None or self._sums is None:
            return DriftReport(checked=False)
        return detect_drift(
            backend.drift_reference, self._sums, backend.classes, backend.has_run_precision
        )


class Predictor:
    """Loads a model once, from a finished run or from its exported ONNX file."""

    import_context: Callable[[], AbstractContextManager[object]] = nullcontext

    def __init__(
        self, run: PathLike, precision: Precision = "auto", accelerator: Accelerator = "auto"
    ) -> None:
        with type(self).import_context():
            self.backend = _load_backend(Path(run).expanduser(), str(precision), accelerator)
        self.classes = self.backend.classes

    def predict(self, images: ImageInput | Iterable[ImageInput]) -> list[Prediction]:
        """Return one prediction per image, in order. A directory stands for the images in it.

        An array has shape (height, width) or (height, width, channels); a 4-D array is a batch.
        """
        return list(self.iterate_predictions(*expand_inputs(images)))

    def predict_with_drift(
        self, images: ImageInput | Iterable[ImageInput]
    ) -> tuple[list[Prediction], DriftReport]:
        """Also compare the images, as one batch, with the run's pool."""
        monitor = DriftMonitor(self.backend)
        predictions = list(self.iterate_predictions(*expand_inputs(images), monitor))
        return predictions, monitor.create_report()

    def iterate_predictions(
        self, sources: Iterable[Source], on_skip: SkipHandler, monitor: DriftMonitor | None = None
    ) -> Iterator[Prediction]:
        backend = self.backend

        def predict_batch(batch: DecodedBatch) -> tuple[list[Prediction], BatchSums | None]:
            images = np.stack([pixels for _, pixels in batch])
            outputs, sums = backend.predict_batch(images), None
            if monitor and backend.drift_reference and outputs.features is not None:
                labels = outputs.probabilities.argmax(axis=1)
                sums = measure_batch(backend.drift_reference, images, outputs.features, labels)
            return self._create_predictions([name for name, _ in batch], outputs), sums

        decoded = self._decode_images(sources, on_skip)
        batches = iter(lambda: list(islice(decoded, backend.batch_size)), [])
        for predictions, sums in backend.map_batches(predict_batch, batches):
            if monitor and sums:
                monitor.add_batch(sums)
            yield from predictions

    def _create_predictions(
        self, names: list[str | None], outputs: BatchOutputs
    ) -> list[Prediction]:
        predictions, threshold = [], self.backend.threshold
        for index, name in enumerate(names):
            values = outputs.probabilities[index]
            label = self.classes[values.argmax()]
            confidence, is_ood = float(outputs.confidence[index]), bool(outputs.is_ood[index])
            is_above = threshold.is_reached(label, confidence, is_ood) if threshold else None
            probabilities = dict(zip(self.classes, values.tolist(), strict=True))
            predictions.append(Prediction(name, label, confidence, is_ood, probabilities, is_above))
        return predictions

    def _decode_images(self, sources: Iterable[Source], on_skip: SkipHandler) -> Iterator[Any]:
        named_pages, pages = tee(iterate_pages(sources, on_skip))
        results = decode_images((page for _, page in pages), self.backend.options)
        for (name, _), result in zip(named_pages, results, strict=True):
            if isinstance(result, DecodeFailure):
                on_skip(name and Path(name), result.reason)
            else:
                yield name, result


def _load_backend(path: Path, precision: Any, accelerator: Accelerator) -> Backend:
    if path.is_file():
        require_extra("onnx", "An ONNX file", ["onnxruntime"])
        from experiments.deploy.onnx_backend import OnnxBackend

        return OnnxBackend(path, precision, accelerator)
    require_training_libraries("A run directory")
    with preserve_process_state():
        from experiments.deploy.torch_backend import TorchBackend

        return TorchBackend(path, precision, accelerator)


def predict(
    run: PathLike,
    paths: PathLike | Iterable[PathLike],
    precision: Precision = "auto",
    on_skip: SkipHandler = warn_skipped,
) -> Iterator[Prediction]:
    """Yield a prediction for each readable image in `paths`, which are files or directories."""
    files = list_input_files([paths] if isinstance(paths, str | os.PathLike) else paths)
    return Predictor(run, precision).iterate_predictions(files, on_skip)
