"""Prediction from an exported ONNX file, without torch."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.concurrency import get_compute_thread_count, map_with_prefetch
from datamodules.errors import InputError
from datamodules.io.decoding import DecodeOptions
from experiments.onnx_runtime import onnxruntime

FORMAT = 2
INPUT_NAME, OUTPUT_NAMES = "images", ["probabilities", "confidence", "stranger"]
PIXELS_PER_BATCH = 2**17


class OnnxBackend:
    summary = "Device: cpu, ONNX Runtime."

    def __init__(self, file: Path, precision: str, accelerator: str) -> None:
        if precision not in ("auto", "32") or accelerator not in ("auto", "cpu"):
            raise InputError(
                "An ONNX file runs on the CPU, in the precision of its export. For other options, "
                "pass the run."
            )
        self._local = threading.local()
        self._core_count = get_compute_thread_count()
        try:
            self._session = _create_session(file, self._core_count)
            stored = self._session.get_modelmeta().custom_metadata_map
            version, self.classes, preprocessing = (
                json.loads(stored[k]) for k in ("format", "classes", "preprocessing")
            )
        except Exception:  # ONNX Runtime's errors share no base class.
            raise InputError(
                f"{file} is neither a run directory nor a complete file from reshift export."
            ) from None
        if version > FORMAT:
            raise InputError(f"{file} has format {version}. Upgrade reshift to open it.")
        self.options = DecodeOptions.from_dict(preprocessing)
        self._is_batched = self._session.get_inputs()[0].shape[0] != 1
        self._contents = b"" if self._is_batched else file.read_bytes()  # The file may be replaced.
        self.batch_size = max(self._is_batched * PIXELS_PER_BATCH // self.options.size**2, 1)

    def predict_batch(self, images: np.ndarray) -> Sequence[Any]:
        session = getattr(self._local, "session", self._session)
        return session.run(OUTPUT_NAMES, {INPUT_NAME: images})

    def map_batches(self, function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
        """One image's layers are too small to share, so several images get a core each."""
        if self._is_batched or self._core_count == 1:
            return map(function, batches)
        caller = threading.current_thread()

        def run_single_threaded(batch: Any) -> Any:
            if threading.current_thread() is not caller:
                self._local.session = self._single_threaded_session
            return function(batch)

        return map_with_prefetch(run_single_threaded, batches, self._core_count)

    @cached_property
    def _single_threaded_session(self) -> Any:
        return _create_session(self._contents, 1)


def _create_session(model: Path | bytes, thread_count: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4  # Errors are raised as well.
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
