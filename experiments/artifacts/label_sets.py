"""The labels that a model gave to a run's pool, or to a later batch."""

from pathlib import Path
from typing import NamedTuple

from datamodules.errors import InputError
from datamodules.io.listing import parse_page_name
from experiments.artifacts.labels import LabelledImage, read_labels
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.resolve import expand_path


class LabelSet(NamedTuple):
    path: Path  # The run, or the file of predictions.
    images: list[LabelledImage]
    classes: list[str]  # For a batch, only those that it has.
    root: Path  # Image paths are relative to it.

    @property
    def is_batch(self) -> bool:
        return self.path.is_file()


def read_label_set(path: Path) -> LabelSet:
    path = expand_path(path)
    run = RunDirectory(path.parent if path.is_file() else path)
    if path.is_file() and not (path == run.labels_file and run.is_finished()):
        images = read_labels(path)
        classes = sorted({image.label for image in images})
        return LabelSet(path, images, classes, _find_root(path, images))
    run.require_finished()
    return create_run_label_set(run, read_labels(run.labels_file))


def create_run_label_set(run: RunDirectory, images: list[LabelledImage]) -> LabelSet:
    root = run.read_config().target or run.path
    return LabelSet(run.path, images, run.read_result().classes, root)


def _find_root(file: Path, images: list[LabelledImage]) -> Path:
    """`predict` writes paths as they were passed, so they are relative to where it ran."""
    for root in (Path.cwd(), *file.parents):
        if all((root / parse_page_name(root, image.path)[0]).is_file() for image in images):
            return root
    missing = next(i.path for i in images if not Path(parse_page_name(Path(), i.path)[0]).is_file())
    raise InputError(
        f"{file} names {missing!r}, which is not a file. Run this command in the directory in "
        "which predict ran."
    )
