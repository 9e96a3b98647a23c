"""A data set written by `reshift render`."""

import json
from pathlib import Path
from typing import Unpack

from datamodules.base import AdaptationDataModule, DataOptions
from datamodules.errors import InputError
from datamodules.io.csv_files import read_csv
from datamodules.io.listing import DatasetIndex, FileList, require_directory

FORMAT = 1


class ShapesDataModule(AdaptationDataModule):
    def __init__(self, root: str | Path, **options: Unpack[DataOptions]) -> None:
        super().__init__(**options)
        self.root = Path(root)

    def list_files(self) -> DatasetIndex:
        root = self.root
        require_directory(root, "--data")
        if not (root / "manifest.csv").is_file():
            raise InputError(f"{root} has no manifest.csv. Complete `reshift render --out {root}`.")
        if json.loads((root / "render.json").read_bytes())["format"] != FORMAT:
            raise InputError(f"{root} was rendered by a later reshift. Upgrade to read it.")
        rows = read_csv(root / "manifest.csv")
        classes = sorted({row["shape"] for row in rows})
        if len(classes) < 2:
            raise InputError(f"{root} has fewer than two classes. Render more images.")
        files = {s: FileList(root / s, {}) for s in ("train", "pool", "validation", "test")}
        for row in rows:
            name = row["path"].removeprefix(f"{row['split']}/")
            files[row["split"]].labels[name] = classes.index(row["shape"])
        source, pool, validation, test = files.values()
        return DatasetIndex(classes, source, pool, validation=validation, test=test)
