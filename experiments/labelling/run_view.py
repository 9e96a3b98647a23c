"""One run's labels, as arrays that the queue and the gallery filter."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.io.decoding import DecodeOptions
from datamodules.io.listing import UNKNOWN
from experiments.artifacts.details import read_details
from experiments.artifacts.labels import read_labels
from experiments.artifacts.pool_files import PoolFiles
from experiments.artifacts.queue import read_queue
from experiments.artifacts.run_directory import RunDirectory

Filter = Literal["all", "flagged", "changed", "suspect", "disputed", "answered", "unanswered"]


class GalleryQuery(NamedTuple):
    label: str | None
    filter: Filter
    min_confidence: float
    max_confidence: float
    is_descending: bool


class RunView:
    """Indices refer to the pool's images, sorted by path. They are the same after fine-tuning."""

    def __init__(self, run: RunDirectory) -> None:
        self.run, self.is_finished = run, run.is_finished()
        self.result, self.config = run.read_result(allow_preliminary=True), run.read_config()
        if self.config.target is None:
            raise InputError(
                f"{run.path} used --dataset {self.config.dataset}. The page needs a --target."
            )
        self.root: Path = self.config.target
        self.images = read_labels(run.labels_file)
        self.paths = [image.path for image in self.images]
        self.indices = {path: index for index, path in enumerate(self.paths)}
        self.files = PoolFiles(run, self.root, self.paths)
        self.levels = DecodeOptions.from_dict(self.result.preprocessing).levels
        self.details = read_details(run.details_file)
        if self.details and len(self.details.vectors) != len(self.images):  # Rows were deleted.
            self.details = None
        self.confidence = np.array([image.confidence for image in self.images])
        self.is_given = np.array([image.is_given for image in self.images])
        self.is_flagged = np.array([image.is_flagged for image in self.images])
        self.names = list(
            dict.fromkeys([*self.result.classes, UNKNOWN, *(i.label for i in self.images)])
        )
        name_indices = {name: index for index, name in enumerate(self.names)}
        self.labels = np.array([name_indices[image.answer] for image in self.images])
        self.confidence_order = np.argsort(self.confidence, kind="stable")

    def create_mask(self, paths: Collection[str]) -> np.ndarray:
        mask = np.zeros(len(self.paths), dtype=bool)
        mask[[self.indices[path] for path in paths if path in self.indices]] = True
        return mask

    @cached_property
    def queue(self) -> np.ndarray:
        """Withdrawn answers, the run's candidates, and then the rest by rising confidence."""
        entries = (entry.path for entry in read_queue(self.run.queue_file))
        candidates = [self.indices[path] for path in entries if path in self.indices]
        order = [
            *np.flatnonzero(self.is_given).tolist(),
            *candidates,
            *self.confidence_order.tolist(),
        ]
        return np.array(list(dict.fromkeys(order)))

    def list_top_classes(self, index: int) -> list[tuple[int, float]]:
        """Return indices into `names`, with their probabilities."""
        if self.details is None:
            return [(self.names.index(self.images[index].label), float(self.confidence[index]))]
        labels, probabilities = (
            self.details.top_classes[index],
            self.details.top_probabilities[index],
        )
        return list(zip(labels.tolist(), probabilities.tolist(), strict=True))

    def find_similar(self, index: int, is_candidate: np.ndarray, count: int) -> list[int]:
        """Without stored features, images of similar confidence stand in for similar ones."""
        if self.details:
            return self.details.find_similar(index, is_candidate, count).tolist()
        indices = np.setdiff1d(np.flatnonzero(is_candidate), [index])
        return indices[
            np.argsort(abs(self.confidence[indices] - self.confidence[index]))[:count]
        ].tolist()

    def list_earlier_labels(self, earlier: "RunView") -> np.ndarray:
        """Return each image's label in `earlier`, as an index into its `names`, or -1."""
        if earlier.paths == self.paths:
            return earlier.labels
        labels = np.append(earlier.labels, -1)
        return labels[[earlier.indices.get(path, -1) for path in self.paths]]

    def filter_images(
        self,
        query: GalleryQuery,
        names: list[str],
        answers: Mapping[str, str],
        is_changed: np.ndarray,
    ) -> np.ndarray:
        """`names` are the current names of `self.names`. An answer replaces the model's label."""
        is_answered = self.create_mask(answers)
        none = np.zeros(len(self.paths), dtype=bool)
        mask = {
            "all": ~none,
            "flagged": self.is_flagged,
            "changed": is_changed,
            "suspect": self.details.is_suspect & is_answered if self.details else none,
            "disputed": self.details.is_disputed & ~is_answered if self.details else none,
            "answered": is_answered,
            "unanswered": ~is_answered,
        }[query.filter]
        if query.label is not None:
            has_label = (
                np.array([name == query.label for name in names])[self.labels] & ~is_answered
            )
            paths = [path for path, label in answers.items() if label == query.label]
            mask = mask & (has_label | self.create_mask(paths))
        mask = mask & (self.confidence >= query.min_confidence)
        mask &= self.confidence <= query.max_confidence
        order = self.confidence_order[mask[self.confidence_order]]
        return order[::-1] if query.is_descending else order
