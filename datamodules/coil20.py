"""COIL-20 (Nene, Nayar and Murase, 1996): 20 objects on a turntable, photographed every 5 degrees.

The source is each object's views from 0 to 15 degrees. The other 68 are the pool and the test set.
"""

from pathlib import Path, PurePosixPath
from typing import Unpack

from datamodules.base import AdaptationDataModule, DataOptions
from datamodules.errors import InputError
from datamodules.io.listing import DatasetIndex, FileList, list_files_recursively

OBJECT_COUNT, VIEW_COUNT, SOURCE_VIEW_COUNT = 20, 72, 4
DOWNLOAD_HINT = (
    "Extract the processed set, coil-20-proc.zip, from Columbia University's CAVE laboratory, "
    "and pass its directory as --data (DATA= for make)."
)


class Coil20DataModule(AdaptationDataModule):
    def __init__(self, root: str | Path, **options: Unpack[DataOptions]) -> None:
        super().__init__(**options)
        self.root = Path(root)

    def list_files(self) -> DatasetIndex:
        if not self.root.is_dir():
            raise InputError(f"The COIL-20 directory {self.root} does not exist. {DOWNLOAD_HINT}")
        paths = {PurePosixPath(path).name: path for path in list_files_recursively(self.root)}
        classes = [f"obj{index + 1}" for index in range(OBJECT_COUNT)]
        source, pool = FileList(self.root, {}), FileList(self.root, {})
        for label, class_name in enumerate(classes):
            for view in range(VIEW_COUNT):
                if (name := f"{class_name}__{view}.png") not in paths:
                    raise InputError(f"{self.root} lacks COIL-20's {name}. {DOWNLOAD_HINT}")
                (source if view < SOURCE_VIEW_COUNT else pool).labels[paths[name]] = label
        return DatasetIndex(classes, source, pool, test=pool)
