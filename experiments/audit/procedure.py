"""An audit's files. The plan records every look at the sample, so that none voids the guarantee."""

import hashlib
import json
import random
import secrets

from pydantic import BaseModel, ValidationError

from datamodules.errors import InputError
from datamodules.io.csv_files import write_csv
from datamodules.io.listing import UNLABELLED, FileList
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.answers import AnswerFile
from experiments.artifacts.labels import read_labels
from experiments.artifacts.pool_files import PoolFiles
from experiments.artifacts.run_directory import RunDirectory
from experiments.audit.evaluation import AuditResult, evaluate_sample, format_result
from experiments.audit.statistics import SKIPPED
from experiments.reporting.pages import replace_summary

DEFAULT_SIZE = 150


class Look(BaseModel):
    """A sample size and a precision. Another size or precision is another look."""

    size: int
    min_precision: float | None = None  # None until it is evaluated.


class AuditPlan(BaseModel):
    format: int = 1
    labels_digest: str
    min_precision: float = 0.95
    confidence_level: float = 0.95
    sample: list[int] = []  # Indices of the images that the model labelled, sorted by path.
    looks: list[Look] = []


class Audit:
    def __init__(self, run: RunDirectory) -> None:
        run.require_finished()
        self.run, self.result, self.images = run, run.read_result(), read_labels(run.labels_file)
        self.paths = [image.path for image in self.images if not image.is_given]
        pool = FileList(run.read_config().target or run.path, dict.fromkeys(self.paths, UNLABELLED))
        self.files = PoolFiles(run, pool.root, [image.path for image in self.images])
        self.answers = AnswerFile(run.audit_sample_file, pool, self.result.classes)
        self._digest = hashlib.sha256(json.dumps(self.images).encode()).hexdigest()

    def read_plan(self) -> AuditPlan:
        if not (file := self.run.audit_plan_file).exists():
            return AuditPlan(labels_digest=self._digest)
        try:
            plan = AuditPlan.model_validate_json(file.read_bytes())
        except ValidationError:
            raise InputError(
                f"{file} is corrupt. Move it and audit.csv away to start a new audit."
            ) from None
        if plan.labels_digest != self._digest:
            raise InputError(
                f"{self.run.labels_file} has changed since the sample was drawn. Restore it, or "
                f"move {file.name} and audit.csv away to start a new audit."
            )
        return plan

    def read_answers(self, plan: AuditPlan) -> dict[str, str]:
        """Return a label for every sampled image. A deleted row counts as skipped."""
        answers = dict.fromkeys((self.paths[index] for index in plan.sample), SKIPPED)
        for path, label in self.answers.read().items():
            if path not in answers:
                raise InputError(
                    f"{self.answers.path} labels {path!r}, which is not in the random "
                    "sample. Remove that row."
                )
            answers[path] = label
        return answers

    def advance(
        self,
        size: int | None = None,
        min_precision: float | None = None,
        confidence_level: float | None = None,
    ) -> str:
        """Draw or enlarge the sample up to `size`, or else evaluate it. Return a message."""
        with self.answers.lock:
            plan = self.read_plan()
            self.files.validate_images(self.paths)
            for key, value in (
                ("min_precision", min_precision),
                ("confidence_level", confidence_level),
            ):
                if value is not None and not 0 < value < 1:
                    raise InputError(
                        f"--{key.replace('_', '-')} cannot be {value:g}. Use a fraction "
                        "between 0 and 1, such as 0.95."
                    )
                setattr(plan, key, value or getattr(plan, key))
            answers, old_size = self.read_answers(plan), len(plan.sample)
            self._draw_sample(
                plan, (old_size or DEFAULT_SIZE) if size is None else size, any(answers.values())
            )
            if len(plan.sample) == old_size and any(answers.values()):
                self.answers.write(answers)  # A kill may have left the file without its new rows.
                return "\n".join(
                    [
                        *format_result(self._evaluate(plan, answers)),
                        f"Results: {self.run.audit_result_file} and {self.run.certified_file}",
                    ]
                )
            write_text_atomic(self.run.audit_plan_file, plan.model_dump_json())
            self.answers.write(answers := self.read_answers(plan))
        return (
            f"{self.answers.path} has {list(answers.values()).count(SKIPPED):,} images to "
            "label. Fill in its "
            "label column, or use the Audit tab of `reshift label`. Then run `reshift audit` again."
        )

    def _draw_sample(self, plan: AuditPlan, size: int, has_answers: bool) -> None:
        if not self.paths:
            raise InputError(
                f"Every label in {self.run.labels_file} was given, so there is nothing to audit."
            )
        if size < max(len(plan.sample), 1):
            raise InputError(
                f"--size must be at least {max(len(plan.sample), 1)}: a sample cannot shrink."
            )
        remaining = sorted(set(range(len(self.paths))) - set(plan.sample))
        if count := min(size - len(plan.sample), len(remaining)):
            plan.sample += random.Random(secrets.randbits(128)).sample(remaining, count)
            is_unseen = not has_answers and all(look.min_precision is None for look in plan.looks)
            plan.looks = [*([] if is_unseen else plan.looks), Look(size=len(plan.sample))]

    def _evaluate(self, plan: AuditPlan, answers: dict[str, str]) -> AuditResult:
        look = Look(size=len(plan.sample), min_precision=plan.min_precision)
        if plan.looks[-1].min_precision is None:
            plan.looks.pop()
        plan.looks += [look] * (look not in plan.looks)
        write_text_atomic(self.run.audit_plan_file, plan.model_dump_json())
        by_index = dict(zip(plan.sample, answers.values(), strict=True))
        options = plan.min_precision, plan.confidence_level, plan.looks.index(look)
        result, certified = evaluate_sample(self.images, self.result.classes, by_index, *options)
        write_csv(
            self.run.certified_file, ("path", "label", "confidence"), (row[:3] for row in certified)
        )
        write_text_atomic(self.run.audit_result_file, result.model_dump_json(indent=2) + "\n")
        replace_summary(
            self.run.report_file, result=self.result, audit=result, advice=format_result(result)[-1]
        )
        return result
