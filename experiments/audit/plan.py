"""audit-plan.json: the random order of the images, and how much of it has been requested."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from pydantic import BaseModel, Field

from datamodules.errors import InputError
from datamodules.io.csv_files import read_csv
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.labels import LabelledImage
from experiments.artifacts.run_directory import RunDirectory

FORMAT = 2


class StoredCertificate(BaseModel):
    """From the fixed-size test of format 1. It stands while its sample's accuracy is unchanged."""

    min_precision: float
    confidence_level: float
    sample_count: int
    accuracy: float
    indices: list[int]


class AuditPlan(BaseModel):
    """Indices refer to the images that the model labelled, sorted by path."""

    format: int = FORMAT
    labels_digest: str
    min_precision: float = 0.95
    confidence_level: float = 0.95
    seed: str = Field(default_factory=lambda: secrets.token_hex(16))
    sample: list[int] = []  # The uniform sample: a prefix of the random order.
    class_sizes: dict[str, int] = {}  # How many images with each label are requested.
    audited_class: str | None = None
    has_fixed_size: bool = False  # The user chose the size, so the command adds no rows by itself.
    earlier_precisions: list[float] = []
    stored_certificate: StoredCertificate | None = None

    @property
    def main_class(self) -> str | None:
        """The scope of certified.csv: all labels, unless only a class has been sampled."""
        return None if self.sample else self.audited_class

    def get_order(self, population: int) -> np.ndarray:
        """Return a uniform random permutation that starts with `sample`."""
        order = _shuffle_indices(self.seed, population)
        sample = np.array(self.sample, dtype=int)
        return np.concatenate([sample, order[~np.isin(order, sample)]])


@lru_cache(maxsize=4)
def _shuffle_indices(seed: str, population: int) -> np.ndarray:
    """A hash gives the same order under every version of NumPy."""
    keys = hashlib.shake_256(seed.encode()).digest(8 * population)
    return np.argsort(np.frombuffer(keys, "<u8"), kind="stable")


def hash_labels(images: Sequence[LabelledImage]) -> str:
    return hashlib.sha256(json.dumps(images).encode()).hexdigest()


def read_plan(run: RunDirectory, labels_digest: str, paths: Sequence[str]) -> AuditPlan:
    if not (file := run.audit_plan_file).exists():
        return AuditPlan(labels_digest=labels_digest)
    try:
        plan = AuditPlan.model_validate_json(file.read_bytes())
    except ValueError:
        raise InputError(
            f"{file} is corrupt. Move it and audit.csv away to start a new audit."
        ) from None
    if plan.format > FORMAT:
        raise InputError(f"{file} has format {plan.format}. Upgrade reshift to open it.")
    if plan.labels_digest != labels_digest:
        raise InputError(
            f"The labels have changed since the sample in {run.path} was drawn. Restore them, or "
            f"move {file.name} and audit.csv away to start a new audit."
        )
    if plan.format == 1:
        plan.format, plan.has_fixed_size = FORMAT, True
        with suppress(FileNotFoundError):  # The sample was never evaluated.
            indices = {path: index for index, path in enumerate(paths)}
            certified = [indices.get(row["path"]) for row in read_csv(run.certified_file)]
            values = json.loads(run.audit_result_file.read_bytes())
            values["indices"] = [index for index in certified if index is not None]
            plan.stored_certificate = StoredCertificate.model_validate(values)
        write_plan(run, plan)
    return plan


def write_plan(run: RunDirectory, plan: AuditPlan) -> None:
    write_text_atomic(run.audit_plan_file, plan.model_dump_json())
