"""Batched prediction for new images."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from datamodules.errors import InputError
from datamodules.io.decoding import DecodeFailure, decode_images
from datamodules.io.listing import PAGE_SUFFIX, format_page_name, list_files_recursively
from datamodules.io.readers import Samples, list_pages, split_alpha
from experiments.config.schema import Accelerator, Precision
from experiments.deploy.backend import Backend
from experiments.process_state import preserve_process_state

PathLike = str | os.PathLike[str]
ImageInput = PathLike | Image.Image | np.ndarray
SkipHandler = Callable[[Any, str], None]


class Prediction(NamedTuple):
    path: str | None  # None for an image in memory.
    label: str
    confidence: float
    stranger: bool  # Out of distribution: blank, or unlike every class.
    probabilities: dict[str, float]


def _warn_skipped(path: Path, reason: str) -> None:
    warnings.warn(f"Skipped {path}: {reason}", stacklevel=2)


class Predictor:
    """Loads a model once, from a finished run or from its exported ONNX file."""

    def __init__(
        self, run: PathLike, precision: Precision = "auto", accelerator: Accelerator = "auto"
    ) -> None:
        self.backend = _load_backend(Path(run).expanduser(), str(precision), accelerator)
        self.classes = self.backend.classes

    def predict(self, images: ImageInput | Iterable[ImageInput]) -> list[Prediction]:
        """Return one prediction per image, in order. A directory stands for the images in it.

        An array has shape (height, width) or (height, width, channels); a 4-D array is a batch.
        """
        is_single = not isinstance(images, Iterable) or getattr(images, "ndim", 4) < 4
        inputs: Any = [images] if is_single or isinstance(images, str) else list(images)  # type: ignore[arg-type]
        named_files = {Path(item) for item in inputs if isinstance(item, str | os.PathLike)}

        def handle_skip(path: Path | None, reason: str) -> None:
            if (
                path is None
                or path in named_files
                or Path(PAGE_SUFFIX.sub("", str(path))) in named_files
            ):
                raise InputError(f"{path or 'An image'} cannot be read: {reason}.")
            _warn_skipped(path, reason)

        sources = [source for item in inputs for source in _expand_input(item)]
        return list(self.iterate_predictions(sources, handle_skip))

    def iterate_predictions(
        self, sources: Iterable[Any], on_skip: SkipHandler
    ) -> Iterator[Prediction]:
        """`sources` are file paths, or images in memory."""

        def predict_batch(batch: list[tuple[str | None, np.ndarray]]) -> Iterable[Any]:
            images = np.stack([pixels for _, pixels in batch])
            columns = [column.tolist() for column in self.backend.predict_batch(images)]
            return zip((name for name, _ in batch), *columns, strict=True)

        decoded = self._decode_images(sources, on_skip)
        batches = iter(lambda: list(islice(decoded, self.backend.batch_size)), [])
        for rows in self.backend.map_batches(predict_batch, batches):
            for name, values, confidence, is_ood in rows:
                probabilities = dict(zip(self.classes, values, strict=True))
                label = max(probabilities, key=probabilities.__getitem__)
                yield Prediction(name, label, confidence, is_ood, probabilities)

    def _decode_images(self, sources: Iterable[Any], on_skip: SkipHandler) -> Iterator[Any]:
        named_pages, pages = tee(_iterate_pages(sources, on_skip))
        results = decode_images((page for _, page in pages), self.backend.options)
        for (name, _), result in zip(named_pages, results, strict=True):
            if isinstance(result, DecodeFailure):
                on_skip(name and Path(name), result.reason)
            else:
                yield name, result


def _load_backend(path: Path, precision: Any, accelerator: Accelerator) -> Backend:
    if path.is_file():
        from experiments.deploy.onnx_backend import OnnxBackend

        return OnnxBackend(path, precision, accelerator)
    with preserve_process_state():
        from experiments.deploy.torch_backend import TorchBackend

        return TorchBackend(path, precision, accelerator)


def _iterate_pages(
    sources: Iterable[Any], on_skip: SkipHandler
) -> Iterator[tuple[str | None, Any]]:
    for source in sources:
        if not isinstance(source, Path):
            yield None, source
            continue
        try:
            pages = list_pages(source)
        except Exception as error:
            on_skip(source, DecodeFailure.from_exception(error).reason)
            continue
        for index, page in enumerate(pages):
            yield format_page_name(str(source), index, len(pages)), page


def predict(
    run: PathLike,
    paths: PathLike | Iterable[PathLike],
    precision: Precision = "auto",
    on_skip: SkipHandler = _warn_skipped,
) -> Iterator[Prediction]:
    """Yield a prediction for each readable image in `paths`, which are files or directories."""
    files = list_input_files([paths] if isinstance(paths, str | os.PathLike) else paths)
    return Predictor(run, precision).iterate_predictions(files, on_skip)


def list_input_files(paths: Iterable[PathLike]) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, paths):
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist. Check the path.")
        files += [path / name for name in list_files_recursively(path)] if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def _expand_input(item: ImageInput) -> Sequence[Path | Image.Image | Samples]:
    if isinstance(item, str | os.PathLike):
        return list_input_files([item])
    if isinstance(item, Image.Image):
        return [item.copy()]  # Loads it here: a lazy image cannot be shared between threads.
    array = np.asarray(item)
    has_valid_shape = array.size and array.ndim > 1 and array.shape[2:] in ((), (1,), (3,), (4,))
    if array.dtype.kind not in "uif" or not has_valid_shape:
        expected = "numbers of shape (height, width) or (height, width, 1, 3 or 4 channels)"
        raise InputError(f"An array is {array.dtype} of shape {array.shape}. Expected {expected}.")
    return [split_alpha(array)]
