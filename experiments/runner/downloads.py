"""Download a run's weights in a thread, while its images are decoded and its features extracted."""

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.file_download import repo_folder_name
from rich.progress import TaskID

from datamodules.base import AdaptationDataModule
from datamodules.errors import InputError
from experiments.config.backbones import DEFAULT_BACKBONES, parse_backbones
from experiments.config.schema import RunConfig
from experiments.console import ProgressDisplay
from experiments.methods.features import FeatureExtractor
from experiments.models.hub import DOWNLOAD_LISTENER, fetch_weights, parse_pins
from experiments.runner.inputs import resolve_runtime_config

POLL_SECONDS = 0.5
MEGABYTE = 10**6


class WeightDownloads:
    """It only fills the hub's cache, in which the run then finds the files."""

    def __init__(self, config: RunConfig, progress: ProgressDisplay) -> None:
        self.config, self.progress = config, progress
        self._backbones = (config.backbone or DEFAULT_BACKBONES).split(",")
        self._current: tuple[TaskID, Path] | None = None
        self._error: InputError | None = None
        self._is_fetched = [threading.Event() for _ in self._backbones]
        threading.Thread(target=self._fetch_all, daemon=True).start()
        threading.Thread(target=self._show_progress, daemon=True).start()

    def _fetch_all(self) -> None:
        DOWNLOAD_LISTENER.set(self._add_task)
        pins = parse_pins(self.config.weight_pins)
        for backbone, is_fetched in zip(self._backbones, self._is_fetched, strict=True):
            try:
                if self._error is None:
                    name = parse_backbones(backbone, 224)[0].name
                    fetch_weights(name, pins.get(name))
            except InputError as error:
                self._error = error
            finally:
                if self._current:
                    self.progress.remove_task(self._current[0])
                self._current = None
                is_fetched.set()

    def _add_task(self, repository: str, byte_count: int) -> None:
        task = self.progress.add_task(f"Downloading {repository}, MB", total=byte_count // MEGABYTE)
        directory = repo_folder_name(repo_id=repository, repo_type="model")
        self._current = task, Path(hub.constants.HF_HUB_CACHE, directory, "blobs")

    def _show_progress(self) -> None:
        while not self._is_fetched[-1].wait(POLL_SECONDS):
            if current := self._current:
                with suppress(OSError, KeyError):  # The download may have ended meanwhile.
                    sizes = (file.stat().st_size for file in current[1].glob("*.incomplete"))
                    self.progress.update(current[0], completed=sum(sizes) // MEGABYTE)

    def extract_while_waiting(self, data: AdaptationDataModule) -> None:
        """Cache the features of each backbone that arrives while a later one is downloading."""
        for backbone, is_fetched in zip(self._backbones, self._is_fetched, strict=True):
            is_fetched.wait()
            if self._error:
                raise self._error
            if not self._is_fetched[-1].wait(POLL_SECONDS):
                single = replace(self.config, backbone=backbone, classes=None)
                FeatureExtractor(resolve_runtime_config(single, data)).create_datamodule(
                    data
                ).setup()
