"""VisDA-2017 (Peng, Usman, Kaushik, Hoffman, Wang and Saenko): 12 classes, rendered to real.

The source is `train`. `validation` is the pool and the test set, as is usual for this benchmark.
"""

from pathlib import Path
from typing import Unpack

from datamodules.base import AdaptationDataModule, DataOptions
from datamodules.errors import InputError
from datamodules.io import listing
from datamodules.io.downloads import resolve_directory
from datamodules.io.listing import DatasetIndex, FileList

CLASSES = (
    *("aeroplane", "bicycle", "bus", "car", "horse", "knife"),
    *("motorcycle", "person", "plant", "skateboard", "train", "truck"),
)
DOWNLOAD_HINT = (
    "Extract train.tar and validation.tar of the classification track, from "
    "https://ai.bu.edu/visda-2017/, into one directory, and pass it as --data (DATA= for make)."
)


class VisdaDataModule(AdaptationDataModule):
    def __init__(self, root: str | Path, **options: Unpack[DataOptions]) -> None:
        super().__init__(**options)
        self.root = Path(root)

    def list_files(self) -> DatasetIndex:
        root = resolve_directory(self.root)
        source, pool = FileList(root / "train", {}), FileList(root / "validation", {})
        for directory, labels in (source, pool):
            for label, name in enumerate(CLASSES):
                path = directory / name
                if not (path.is_dir() and (files := listing.list_files_recursively(path))):
                    raise InputError(f"{path} has no images. {DOWNLOAD_HINT}")
                labels.update({f"{name}/{file}": label for file in files})
        return DatasetIndex(list(CLASSES), source, pool, test=pool)
