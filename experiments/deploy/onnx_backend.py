"""Prediction from an exported ONNX file, without torch."""

import json
import threading
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.concurrency import get_compute_thread_count, map_with_prefetch
from datamodules.errors import InputError
from datamodules.io.decoding import DecodeOptions
from experiments.artifacts.audit_result import CertifiedThreshold
from experiments.deploy.backend import BatchOutputs
from experiments.drift.reference import DriftReference
from experiments.onnx_runtime import onnxruntime

FORMAT = 2
INPUT_NAME, OUTPUT_NAMES = "images", ["probabilities", "confidence", "stranger"]
# An inner tensor: a fourth output would break programs that unpack `session.run(None, ...)`.
FEATURES_NAME = "reshift_features"
FEATURES_FIELD_NUMBERS = (1, 12, 7)  # ValueInfoProto.name, GraphProto.output, ModelProto.graph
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
            contents = _read_with_feature_output(file)
            self._session = _create_session(contents, self._core_count)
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
        self.threshold, self.drift_reference = None, None
        if "threshold" in stored:
            self.threshold = CertifiedThreshold.model_validate_json(stored["threshold"])
        if "drift" in stored:
            self.drift_reference = DriftReference.from_bytes(b64decode(stored["drift"]))
        self.has_run_precision = json.loads(stored.get("has_run_precision", "false"))
        self._is_batched = self._session.get_inputs()[0].shape[0] != 1
        self._contents = b"" if self._is_batched else contents
        self.batch_size = max(self._is_batched * PIXELS_PER_BATCH // self.options.size**2, 1)

    def predict_batch(self, images: np.ndarray) -> BatchOutputs:
        session = getattr(self._local, "session", self._session)
        return BatchOutputs(*session.run(None, {INPUT_NAME: images}))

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


def _read_with_feature_output(file: Path) -> bytes:
    """Protobuf merges concatenated messages, so appending one adds an output to the graph."""
    message = FEATURES_NAME.encode()
    with file.open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as contents:
        if contents.find(message) < 0:  # An earlier release exported it.
            return contents[:]
        for number in FEATURES_FIELD_NUMBERS:
            message = bytes([number << 3 | 2, len(message)]) + message
        return b"".join([contents, message])


def _create_session(model: bytes, thread_count: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4  # Errors are raised as well.
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
