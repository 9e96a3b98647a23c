"""A user's own images, in directories or listed in CSV files."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

from datamodules.base import AdaptationDataModule, DataOptions
from datamodules.errors import InputError
from datamodules.io import listing
from datamodules.io.class_names import NamePolicy
from datamodules.io.listing import DatasetIndex
from datamodules.io.user_dataset import list_user_dataset
from datamodules.splits import DatasetSplits
from datamodules.transforms.label_preservation import find_label_changing_augmentations

DEFAULT_NAME_POLICY = NamePolicy()


class ImageFolderDataModule(AdaptationDataModule):
    """`target` is any directory tree. The others are class directories, or CSVs of path and label.

    `source` may be a list. Paths in a `labels` CSV are relative to `target`, and others to the CSV.
    """

    def __init__(
        self,
        source: str | Path | Sequence[str | Path],
        target: str | Path,
        labels: str | Path | None = None,
        test: str | Path | None = None,
        validation: str | Path | None = None,
        class_file: str | Path | None = None,
        name_policy: NamePolicy | None = DEFAULT_NAME_POLICY,
        rename_file: Path | None = None,
        **options: Unpack[DataOptions],
    ) -> None:
        super().__init__(**options)
        self.sources = [
            Path(s) for s in ([source] if isinstance(source, str | PathLike) else source)
        ]
        self.class_file = Path(class_file) if class_file else None
        self.name_policy, self.rename_file = name_policy, rename_file
        optional_paths = (Path(path) if path else None for path in (labels, test, validation))
        self.target, (self.labels, self.test, self.validation) = Path(target), optional_paths

    def list_files(self) -> DatasetIndex:
        return list_user_dataset(
            self.sources,
            self.target,
            labels=self.labels,
            test=self.test,
            validation=self.validation,
            class_file=self.class_file,
            name_policy=self.name_policy,
            rename_file=self.rename_file,
        )

    def list_input_paths(self) -> dict[str, str | list[str]]:
        paths = {"target": self.target, "labels": self.labels, "test": self.test}
        sources = [str(path.absolute()) for path in self.sources]
        return {"source": sources, **{k: str(path.absolute()) for k, path in paths.items() if path}}

    def validate_splits(self, splits: DatasetSplits) -> None:
        """Unreadable files are only skipped, but test images used for training are rejected."""
        source, given, test = (splits.images[split] for split in ("source", "given", "test"))
        labelled = {d: n for s in (source, given) for d, n in zip(s.digests, s.names, strict=True)}
        for name, digest in zip(test.names, test.digests, strict=True):
            if digest in labelled:
                raise InputError(
                    f"Data leakage: --test image {name} has the same SHA-256 digest as training "
                    f"image {labelled[digest]}. Remove one of the two files."
                )
        for root in (*self.sources, self.labels, self.validation, self.test):
            if root and root.is_dir():
                files = (
                    entry for entry in listing.list_visible_entries(root) if not entry.is_dir()
                )
                splits.skipped.update(dict.fromkeys(files, "not in a class directory"))

    def detect_unsafe_augmentations(self) -> set[str]:
        labels = self.splits.labels["source"]
        return find_label_changing_augmentations(self.splits.images["source"].pixels, labels)
