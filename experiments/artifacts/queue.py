"""queue.json: the images to label next, each with its likeliest classes and similar images."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.io.storage import write_text_atomic
from experiments.artifacts.labels import GIVEN, PoolLabels

SUGGESTION_COUNT, GROUP_SIZE = 5, 11


class QueueEntry(NamedTuple):
    path: str
    classes: list[str]
    similar: list[str]  # The nearest images that have the same label.


def write_queue(
    file: Path, labels: PoolLabels, logits: np.ndarray, vectors: np.ndarray, candidates: np.ndarray
) -> None:
    """`vectors` and `candidates` index the images that the user did not label."""
    indices, entries = np.flatnonzero(labels.status != GIVEN), []
    answers = np.where(labels.is_ood, -1, labels.label)[indices]
    for row, similarities in zip(candidates, vectors[candidates] @ vectors.T, strict=True):
        members = np.flatnonzero(answers == answers[row])
        nearest = members[np.argsort(-similarities[members])[: GROUP_SIZE + 1]]
        classes = [labels.classes[i] for i in np.argsort(-logits[indices[row]])[:SUGGESTION_COUNT]]
        similar = [labels.names[indices[other]] for other in nearest if other != row]
        entries.append(
            QueueEntry(labels.names[indices[row]], classes, similar[:GROUP_SIZE])._asdict()
        )
    write_text_atomic(file, json.dumps({"format": 1, "entries": entries}))


def read_queue(file: Path) -> list[QueueEntry]:
    """Only the default method writes the file."""
    return (
        [QueueEntry(**entry) for entry in json.loads(file.read_bytes())["entries"]]
        if file.exists()
        else []
    )
