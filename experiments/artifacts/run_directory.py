"""The run directory: its file names, its lock, and whether a command may resume it."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, get_args

import yaml
from filelock import FileLock, Timeout

from datamodules.errors import InputError
from datamodules.io.csv_files import read_csv
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.result import RunResult
from experiments.config import resolve
from experiments.config.schema import INT8_PRECISIONS, RESUME_IGNORED_KEYS, RunConfig
from peerreview.config import AblatedComponent

JSON_FORMAT = 1
DECODER_GENERATION = 2  # Absent from the inputs.json of runs that used the format-1 decoder.
INPUT_NAMES = {"pool": "--target", "given": "--labels"}  # Where the stored key is not the flag.


def lock_directory(path: Path) -> AbstractContextManager[Any]:
    try:
        return FileLock(path / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is using {path}. Wait for it.") from None


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path, self.figures, self.checkpoints = path, path / "figures", path / "checkpoints"
        self.config_file, self.inputs_file = path / "config.yaml", path / "inputs.json"
        self.labels_file, self.to_label_file = path / "labels.csv", path / "to_label.csv"
        self.skipped_file, self.metrics_file = path / "skipped.csv", path / "metrics.csv"
        self.result_file, self.model_file = path / "result.json", path / "model.pt"
        self.report_file, self.embedding_file = path / "report.html", path / "feature-map.csv"
        self.queue_file, self.answers_file = path / "queue.json", path / "answers.csv"
        self.audit_sample_file, self.audit_plan_file = path / "audit.csv", path / "audit-plan.json"
        self.audit_result_file, self.certified_file = path / "audit.json", path / "certified.csv"
        self.certificates, self.details_file = path / "certificates", path / "details.npz"
        self.preliminary_file, self.log_file = path / "preliminary.json", path / "adapt-again.log"
        self.renames_file = path / "class-changes.csv"
        self.drift_file = path / "drift.npz"
        self.imported_images = path / "imported-images"
        self.changes_file = path / "changes.csv"
        self.kept_answers_file = path / "kept-answers.csv"
        self.kept_renames_file = path / "kept-class-changes.csv"
        self.answer_history_file = path / "answer-history.jsonl"
        self.audit_history_file = path / "audit-history.jsonl"
        self.successor_file, self.digests_file = path / "successor.txt", path / "digests.json"

    def is_finished(self) -> bool:
        return self.result_file.exists()

    def is_started(self) -> bool:
        """A run that failed before its first checkpoint has no state to protect."""
        return self.is_finished() or any(self.checkpoints.glob("*.ckpt"))

    def require_finished(self) -> None:
        if not self.is_finished():
            fix = "Repeat its adapt command" if self.is_started() else "Check the path"
            raise InputError(f"{self.path} is not a finished run. {fix}.")

    def is_reserved_name(self, name: str) -> bool:
        names = {path.name for path in vars(self).values() if path != self.path}
        return self.inputs_file.exists() and name.casefold() in names

    def get_checkpoint_path(self, stage_index: int) -> Path:
        return self.checkpoints / (f"stage{stage_index}" if stage_index else "") / "last.ckpt"

    def list_embedding_plots(self) -> list[Path]:
        """Return them in round order."""
        return sorted(self.figures.glob("map*.png"), key=lambda file: (len(file.name), file.name))

    def read_fingerprints(self) -> dict[str, Any]:
        return self.read_json(self.inputs_file)

    def read_format1_skipped(self) -> set[Path] | None:
        """Return the skipped files of a run that started with the format-1 decoder, or None."""
        if not self.is_started() or "decoder" in self.read_fingerprints():
            return None
        rows = read_csv(self.skipped_file) if self.skipped_file.exists() else []
        return {Path(row["path"]) for row in rows}

    def read_config(self) -> RunConfig:
        values = resolve.read_config_file(self.config_file)
        if values.get("panel.without", "nothing") not in get_args(AblatedComponent):  # Removed.
            del values["panel.without"]
        return resolve.build_config(RunConfig, values)

    def write_config(self, config: RunConfig) -> None:
        values = resolve.serialise_config(config)
        write_text_atomic(self.config_file, yaml.safe_dump(values, sort_keys=False))

    def read_result(self, allow_preliminary: bool = False) -> RunResult:
        """A run that is fine-tuning has the preliminary result of its frozen stage."""
        file = self.result_file
        if allow_preliminary and not self.is_finished() and self.preliminary_file.exists():
            file = self.preliminary_file
        elif allow_preliminary:
            self.require_finished()
        try:
            return RunResult(output_directory=self.path, **self.read_json(file))
        except ValueError:
            raise InputError(f"{file} is corrupt: a field is invalid.") from None

    def write_result(self, result: RunResult, is_preliminary: bool = False) -> None:
        contents = {
            "format": JSON_FORMAT,
            "warnings": [],
            **result.model_dump(exclude_defaults=True),
        }
        file = self.preliminary_file if is_preliminary else self.result_file
        write_text_atomic(file, json.dumps(contents, indent=2) + "\n")
        if not is_preliminary:
            self.preliminary_file.unlink(missing_ok=True)

    def create_directory(self) -> None:
        """An existing directory must be a run's, or have only the inputs that reshift prepared."""
        self.path.mkdir(parents=True, exist_ok=True)
        inputs = {self.kept_answers_file, self.kept_renames_file, self.imported_images}
        entries = set(self.path.iterdir()) - inputs
        if not (all(entry.name.startswith(".") for entry in entries) or self.inputs_file.exists()):
            raise InputError(f"--out ({self.path}) is not empty. Use a new or empty directory.")

    @contextmanager
    def acquire_lock(self, config: RunConfig, fingerprints: dict[str, str]) -> Iterator[None]:
        """Lock the directory for this run, which must be new or equal to the stored one."""
        self.create_directory()
        with lock_directory(self.path):
            values = resolve.serialise_config(config)
            if self.is_started():
                self._validate_resume(resolve.flatten_config(values), fingerprints)
            else:
                inputs = {"format": JSON_FORMAT, "decoder": DECODER_GENERATION, **fingerprints}
                write_text_atomic(self.inputs_file, json.dumps(inputs))
            if not self.is_finished():
                self.write_config(config)
            yield

    def _validate_resume(self, values: dict[str, Any], fingerprints: dict[str, str]) -> None:
        stored = resolve.flatten_config(resolve.serialise_config(self.read_config()))
        was_int8 = stored["precision"] in INT8_PRECISIONS
        if not self.is_finished() and was_int8 and values["precision"] == "32":
            del stored["precision"]  # The run has moved to a CPU without int8 kernels.
        if not self.is_finished() and values["fine_tune"] == "false":
            del stored["fine_tune"]  # The stages before fine-tuning do not depend on it.
        values = {key: value for key, value in values.items() if key not in RESUME_IGNORED_KEYS}
        keys = (key for key, value in values.items() if stored.get(key, value) != value)
        changes = [f"{resolve.format_flag(k)} was {stored[k]}, not {values[k]}" for k in keys]
        stored = self.read_fingerprints()
        keys = (key for key, digest in fingerprints.items() if stored.get(key, digest) != digest)
        changes += [f"the contents of {INPUT_NAMES.get(k, f'--{k}')} changed" for k in keys]
        if changes:
            raise InputError(f"{self.path} has another run: {'; '.join(changes)}. Use a new --out.")

    def read_json(self, file: Path) -> dict[str, Any]:
        try:
            contents = json.loads(file.read_bytes())
            version = contents["format"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} is corrupt, or was not written by reshift.") from None
        if version != JSON_FORMAT:
            raise InputError(f"{file} has format {version}. Upgrade reshift to open it.")
        return contents
