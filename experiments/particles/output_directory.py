"""The output directory of a recording. Replacing its results never loses a person's work."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from datamodules.errors import InputError
from datamodules.io.csv_files import open_csv
from datamodules.io.storage import find_unused_path, hash_file, write_text_atomic
from experiments.artifacts.run_directory import lock_directory


class ParticleDirectory:
    def __init__(self, path: Path, recording: Path) -> None:
        self.path, self.recording = path, str(recording.resolve())
        self.metadata_file = path / "recording.json"
        self.crops = path / "crops"
        self.detections_file = path / "particles.csv"
        self.tracks_file = path / "tracks.csv"
        self.frames_file = path / "frames.csv"
        self.overlay_file = path / "overlay.png"
        self.summary_file = path / "summary.json"
        self.report_file = path / "report.html"
        self.figure_file = path / "distributions.png"
        self._tables = self.detections_file, self.tracks_file, self.frames_file

    def read_metadata(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(self.metadata_file.read_bytes()))
        return {}

    def has_full_results(self) -> bool:
        """An earlier release did not record whether its results were a preview."""
        return self.detections_file.exists() and not self.read_metadata().get("is_preview")

    def require_own_directory(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        is_empty = all(entry.name.startswith(".") for entry in self.path.iterdir())
        if not (is_empty or self.read_metadata().get("recording") == self.recording):
            raise InputError(
                f"--out ({self.path}) has other files, or another recording's. Use a new directory."
            )

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        self.require_own_directory()
        with lock_directory(self.path):
            if not self.metadata_file.exists():
                self.write_metadata(is_preview=True)
            yield

    def write_metadata(self, is_preview: bool) -> None:
        """The digests show later whether a person has edited a table."""
        digests = {file.name: hash_file(file) for file in self._tables if file.exists()}
        values = {"format": 1, "recording": self.recording, "is_preview": is_preview}
        write_text_atomic(self.metadata_file, json.dumps(values | {"digests": digests}))

    def remove_crops(self, names: Iterable[str]) -> None:
        for name in names:
            (self.crops / PurePosixPath(name).name).unlink(missing_ok=True)

    def remove_results(self) -> list[Path]:
        """Return the new paths of edited tables, whose crops stay. So do other people's files."""
        digests, backups = self.read_metadata().get("digests", {}), []
        for file in filter(Path.exists, self._tables):
            if hash_file(file) != digests.get(file.name):
                backups.append(file.rename(find_unused_path(file, "backup")))
        if self.detections_file.exists():
            with open_csv(self.detections_file) as stream:
                self.remove_crops(row["crop"] for row in csv.DictReader(stream) if row["crop"])
        figures = self.figure_file, self.figure_file.with_suffix(".svg")
        for file in (*self._tables, *figures, self.summary_file, self.report_file):
            file.unlink(missing_ok=True)
        self.crops.mkdir(exist_ok=True)
        return backups
