"""queue.json: the images to label next, each with its likeliest classes and similar images."""

import json
from pathlib import Path
from typing import NamedTuple

from datamodules.io.storage import write_text_atomic
from experiments.artifacts.details import ImageDetails

GROUP_SIZE = 11


class QueueEntry(NamedTuple):
    path: str
    classes: list[str]
    similar: list[str]  # The nearest images that have the same label.


def write_queue(file: Path, names: list[str], classes: list[str], details: ImageDetails) -> None:
    """`names` are the pool's, sorted."""
    entries = []
    for index in details.queue:
        similar = details.find_similar(
            index, details.top_classes[:, 0] == details.top_classes[index, 0], GROUP_SIZE
        )
        top_classes = [classes[label] for label in details.top_classes[index]]
        entries.append(QueueEntry(names[index], top_classes, [names[i] for i in similar])._asdict())
    write_text_atomic(file, json.dumps({"format": 1, "entries": entries}))


def read_queue(file: Path) -> list[QueueEntry]:
    """Only the default method writes the file."""
    return (
        [QueueEntry(**entry) for entry in json.loads(file.read_bytes())["entries"]]
        if file.exists()
        else []
    )
