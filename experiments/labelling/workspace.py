"""One run as the page sees it: its queue, its images, and the answers for it."""

import io
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from datamodules.errors import InputError
from datamodules.io.added_classes import include_unknown
from datamodules.io.decoding import DecodeFailure, DecodeOptions, read_upright_image
from datamodules.io.listing import (
    UNLABELLED,
    FileList,
    normalise_class_name,
    parse_page_name,
)
from datamodules.io.readers import list_pages
from datamodules.io.user_dataset import list_user_dataset
from experiments.artifacts.answers import AnswerFile
from experiments.artifacts.queue import read_queue
from experiments.artifacts.run_directory import RunDirectory
from experiments.audit.procedure import Audit

Mode = Literal["label", "audit"]
EXAMPLE_COUNT, MAX_ITEM_COUNT = 3, 300


class Answer(BaseModel):
    index: int = Field(ge=0)
    label: str = Field(max_length=255, pattern=r"^[^\x00-\x1f]*$")  # Empty withdraws an answer.
    previous: str  # What the page believes is stored.


class ConflictError(Exception):
    """The page is out of date, because another tab or program has changed what it shows."""


class Workspace:
    def __init__(self, run: RunDirectory) -> None:
        self.run, self.audit, self.config = run, Audit(run), run.read_config()
        config, self.images, self.result = self.config, self.audit.images, self.audit.result
        if config.target is None:
            raise InputError(
                f"{run.path} used --dataset {config.dataset}. The page is for runs with --target."
            )
        self.root, self.indices = (
            config.target,
            {image.path: i for i, image in enumerate(self.images)},
        )
        index = list_user_dataset(config.sources, self.root, class_file=config.classes)
        self.answers = AnswerFile(
            run.answers_file,
            FileList(self.root, dict.fromkeys(self.indices, UNLABELLED)),
            index.classes,
        )
        with self.answers.lock:
            if not run.answers_file.exists():
                self.answers.write(self._list_given_labels())
        self.examples: dict[str, list[Path]] = defaultdict(list)
        for path, label in index.source.labels.items():
            self.examples[index.classes[label]].append(Path(path))
        self.entries = {
            entry.path: entry for entry in read_queue(run.queue_file) if entry.path in self.indices
        }

    def _list_given_labels(self) -> dict[str, str]:
        """A later run must keep the labels of this one, also those outside the pool."""
        given, config = (
            {image.path: image.label for image in self.images if image.is_given},
            self.config,
        )
        if config.labels and self.result.images["given"] > len(given):
            index = list_user_dataset(
                config.sources, self.root, config.labels, class_file=config.classes
            )
            return {path: index.classes[label] for path, label in index.given.labels.items()}
        return given

    @cached_property
    def queue(self) -> list[str]:
        """The run's candidates, and then all other images by rising confidence."""
        others = sorted(
            (image for image in self.images if not image.is_given),
            key=lambda image: image.confidence,
        )
        return list(dict.fromkeys([*self.entries, *(image.path for image in others)]))

    def read_answers(self, mode: Mode) -> dict[str, str]:
        return (
            self.answers.read()
            if mode == "label"
            else self.audit.read_answers(self.audit.read_plan())
        )

    def get_state(self, mode: Mode) -> dict[str, Any]:
        """An audit's items have no suggestions, which would bias its answers."""
        answers = self.read_answers(mode)
        unanswered = (
            path for path in (self.queue if mode == "label" else answers) if not answers.get(path)
        )
        items: list[dict[str, Any]] = []
        for path in islice(unanswered, MAX_ITEM_COUNT):
            index, entry = self.indices[path], self.entries.get(path)
            items.append({"index": index, "path": path, "suggestions": [], "similar": []})
            if mode == "label":
                classes = (
                    self.images[index].answer,
                    self.images[index].label,
                    *(entry.classes if entry else ()),
                )
                similar = (
                    p
                    for p in (entry.similar if entry else ())
                    if p in self.indices and p not in answers
                )
                items[-1] |= {
                    "suggestions": list(dict.fromkeys(classes)),
                    "similar": list(map(self.indices.get, similar)),
                }
        names = self._list_classes(answers)
        return {
            "run": self.run.path.name,
            "file": str((self.answers if mode == "label" else self.audit.answers).path),
            "classes": names,
            "exampleCounts": [
                min(len(self.examples.get(name, ())), EXAMPLE_COUNT) for name in names
            ],
            "answerCount": sum(map(bool, answers.values())),
            "sampleSize": len(answers),
            "items": items,
        }

    def _list_classes(self, answers: dict[str, str]) -> list[str]:
        return list(
            dict.fromkeys([*include_unknown(self.result.classes), *filter(None, answers.values())])
        )

    def save_answers(self, mode: Mode, changes: Sequence[Answer]) -> list[str]:
        """Store all of `changes` or none, and return their labels as they were stored."""
        file, labels = self.answers if mode == "label" else self.audit.answers, []
        with file.lock:
            answers = self.read_answers(mode)
            names = {normalise_class_name(name): name for name in self._list_classes(answers)}
            for change in changes:
                path = self.images[change.index].path if change.index < len(self.images) else None
                if path is None or (mode == "audit" and path not in answers):
                    raise InputError(f"There is no image {change.index} to label.")
                label = names.get(normalise_class_name(change.label), change.label.strip())
                if answers.get(path, "") not in (change.previous, label):
                    raise ConflictError(
                        f"{path} was labelled '{answers.get(path, '')}' elsewhere. That "
                        "answer is kept."
                    )
                answers[path] = label
                labels.append(label)
            file.write({path: label for path, label in answers.items() if label or mode == "audit"})
        return labels

    def encode_pool_image(self, index: int, max_side: int) -> bytes:
        self.audit.files.validate_images([self.images[index].path])
        levels = DecodeOptions.from_dict(self.result.preprocessing).levels
        return _encode_image(self.root, self.images[index].path, levels, max_side)

    def encode_example(self, class_index: int, number: int, max_side: int) -> bytes:
        paths = self.examples.get(self.result.classes[class_index], [])
        return _encode_image(
            Path(), str(paths[:: max(len(paths) // EXAMPLE_COUNT, 1)][number]), {}, max_side
        )


def _encode_image(root: Path, name: str, levels: Any, max_side: int) -> bytes:
    """Browsers read few scientific formats, so the page gets what the decoder sees."""
    file_name, page_index = parse_page_name(root, name)
    try:
        image = read_upright_image(list_pages(root / file_name)[page_index or 0], levels)
    except Exception as error:
        raise InputError(f"{root / name}: {DecodeFailure.from_exception(error).reason}") from None
    image.thumbnail((max_side, max_side))
    image.save(encoded := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return encoded.getvalue()
