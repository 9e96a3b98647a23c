"""An audit of a run or a batch: request images, read the answers, and publish the result."""

import hashlib
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.io.csv_files import write_csv
from datamodules.io.listing import UNLABELLED, FileList, get_class_index
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.answers import AnswerFile
from experiments.artifacts.audit_result import AuditResult, CertifiedThreshold
from experiments.artifacts.label_sets import LabelSet
from experiments.artifacts.lineage import list_earlier_runs
from experiments.artifacts.pool_files import PoolFiles, compute_digests, write_digests
from experiments.artifacts.run_directory import RunDirectory
from experiments.audit.certification import Certificate
from experiments.audit.evaluation import SKIPPED, AuditedLabels, Sample
from experiments.audit.plan import AuditPlan, hash_labels, read_plan, write_plan
from experiments.reporting.audit_summary import describe_audit
from experiments.reporting.pages import replace_summary

MIN_FRACTION = 0.5  # Of the precision and the confidence level.
Answers = dict[str, str]  # By path. An empty label is still to be answered.


class AuditOptions(NamedTuple):
    """None keeps the stored value."""

    min_precision: float | None = None
    confidence_level: float | None = None
    class_name: str | None = None


class Audit:
    """Hold `answers.lock` from reading the plan until the last write."""

    def __init__(self, subject: LabelSet) -> None:
        """A batch's audit has the files of a run's, in a directory beside its predictions."""
        self.subject, self.classes, self.run = subject, subject.classes, RunDirectory(subject.path)
        self._digest, names = hash_labels(subject.images), [image.path for image in subject.images]
        if subject.is_batch:
            self.run = _create_batch_directory(subject)
        self.labels = AuditedLabels(subject.images, self.classes, subject.is_batch)
        self.paths = [image.path for image in self.labels.images]
        self.indices = {path: index for index, path in enumerate(self.paths)}
        self.files = PoolFiles(self.run, subject.root, names)
        pool = FileList(subject.root, dict.fromkeys(self.paths, UNLABELLED))
        self.answers = AnswerFile(self.run.audit_sample_file, pool, self.classes, is_sample=True)

    def read_plan(self) -> AuditPlan:
        return read_plan(self.run, self._digest, self.paths)

    def apply_options(self, plan: AuditPlan, options: AuditOptions) -> None:
        if not self.paths:
            raise InputError(f"Every label in {self.run.labels_file} was given: nothing to audit.")
        for name, value in (("precision", options[0]), ("confidence level", options[1])):
            if value is not None and not MIN_FRACTION <= value < 1:
                raise InputError(
                    f"The {name} cannot be {value:g}. Use a fraction from {MIN_FRACTION} to below "
                    "1, such as 0.95."
                )
        if options.min_precision not in (None, plan.min_precision):
            plan.earlier_precisions = sorted({*plan.earlier_precisions, plan.min_precision})
        plan.min_precision = options.min_precision or plan.min_precision
        plan.confidence_level = options.confidence_level or plan.confidence_level
        plan.audited_class = None
        if options.class_name is not None:
            classes = self.classes
            name = classes[get_class_index(options.class_name, classes, "The audited class")]
            if name not in self.labels.predicted:
                raise InputError(
                    f"No image is labelled {name!r}, so it has no precision to certify. If the "
                    "pool has this class, its recall is 0: label some of it, and adapt again."
                )
            plan.audited_class = name

    def list_requested(self, plan: AuditPlan, class_name: str | None) -> np.ndarray:
        """Return the random sequence of all images, or of those labelled `class_name`."""
        if class_name is None:
            return np.array(plan.sample, dtype=int)
        order = plan.get_order(len(self.paths))
        is_member = self.labels.predicted[order] == class_name
        uniform_count = int(is_member[: len(plan.sample)].sum())
        return order[is_member][: max(plan.class_sizes.get(class_name, 0), uniform_count)]

    def request_images(self, plan: AuditPlan, size: int) -> Answers:
        """Extend the sequence of the audited scope to `size`, and write the plan and its rows."""
        answers = self.read_answers(plan)
        if plan.audited_class is None:
            plan.sample = plan.get_order(len(self.paths))[: max(size, len(plan.sample))].tolist()
        else:
            size = max(size, plan.class_sizes.get(plan.audited_class, 0))
            plan.class_sizes[plan.audited_class] = size
        write_plan(self.run, plan)
        self.answers.write(answers := self._list_rows(plan) | answers)
        return answers

    def _list_rows(self, plan: AuditPlan) -> Answers:
        sequences = [self.list_requested(plan, name) for name in (None, *plan.class_sizes)]
        return {self.paths[index]: SKIPPED for index in np.concatenate(sequences).tolist()}

    def read_answers(self, plan: AuditPlan) -> Answers:
        """Return every requested image, also one whose row is missing."""
        answers = self._list_rows(plan)
        for path, label in self.answers.read().items():
            if path not in answers:
                raise InputError(
                    f"{self.answers.path} labels {path!r}, which is not in the random "
                    "sample. Remove that row."
                )
            answers[path] = label
        return answers

    def create_sample(self, plan: AuditPlan, answers: Answers, class_name: str | None) -> Sample:
        by_index = {self.indices[path]: label for path, label in answers.items()}
        order = self.list_requested(plan, class_name)
        # Another sequence's answers lie scattered along this one, and do not advance it.
        others = [self.list_requested(plan, name) for name in (None, *plan.class_sizes)]
        is_shared = np.bincount(np.concatenate(others), minlength=len(self.paths))[order] > 1
        is_answered = np.array([bool(by_index.get(index)) for index in order.tolist()], dtype=bool)
        reached_count = int(np.flatnonzero(is_answered & ~is_shared).max(initial=-1)) + 1
        reached_count += int(np.append(is_answered[reached_count:], False).argmin())
        return self.labels.create_sample(order[:reached_count], by_index)

    def certify(
        self, plan: AuditPlan, answers: Answers, class_name: str | None, min_precision: float
    ) -> tuple[Certificate, np.ndarray]:
        sample = self.create_sample(plan, answers, class_name)
        alpha = 1 - plan.confidence_level
        certificate, indices = self.labels.certify(sample, class_name, min_precision, alpha)
        stored = plan.stored_certificate
        if (
            stored
            and class_name is None
            and stored.min_precision >= min_precision
            and stored.confidence_level >= plan.confidence_level
            and len(stored.indices) > len(indices)
        ):
            is_correct = ~(sample.is_error | sample.is_skipped)[: stored.sample_count]
            if is_correct.sum() >= round(stored.accuracy * stored.sample_count):
                indices = np.setdiff1d(stored.indices, sample.indices[sample.is_error])
        return certificate, indices

    def evaluate(self, plan: AuditPlan, answers: Answers) -> AuditResult:
        labels, alpha, scope = self.labels, 1 - plan.confidence_level, plan.audited_class
        certificate, indices = self.certify(plan, answers, scope, plan.min_precision)
        uniform = self.create_sample(plan, answers, None)
        samples = {name: self.create_sample(plan, answers, name) for name in plan.class_sizes}
        names, sample_count = labels.list_class_names(uniform), len(uniform.indices)
        correct_count = int((~uniform.is_error & ~uniform.is_skipped).sum())
        reached = samples.get(scope or "", uniform).indices
        return AuditResult(
            status=certificate.status,
            audited_class=scope,
            goal_count=certificate.goal_size,
            precision_bound=certificate.precision_bound,
            certified_count=len(indices),
            certified_file=self._get_main_file(plan).relative_to(self.run.path).as_posix(),
            additional_sample_count=certificate.additional_count,
            sample_count=sample_count,
            skipped_count=int(samples.get(scope or "", uniform).is_skipped.sum()),
            pending_count=len(self.list_requested(plan, scope)) - len(reached),
            population_count=len(self.paths),
            given_count=labels.given_counts.total(),
            flagged_count=int(labels.is_flagged.sum()),
            confidence_level=plan.confidence_level,
            min_precision=plan.min_precision,
            accuracy=correct_count / sample_count if sample_count else None,
            accuracy_interval=labels.bound_accuracy(uniform, alpha),
            earlier_audit_count=self._earlier_audit_count,
            class_counts={name: labels.estimate_count(name, uniform, alpha) for name in names},
            class_metrics={
                name: labels.measure_class(name, uniform, samples.get(name), alpha)
                for name in dict.fromkeys([*self.classes, labels.unknown])
            },
            threshold=self._compute_threshold(plan, answers),
        )

    def _compute_threshold(self, plan: AuditPlan, answers: Answers) -> CertifiedThreshold:
        scope = plan.main_class
        certificate, indices = self.certify(plan, answers, scope, plan.min_precision)
        return CertifiedThreshold(
            confidence=self.labels.find_threshold(max(certificate.size, len(indices)), scope),
            class_name=scope,
            min_precision=plan.min_precision,
            confidence_level=plan.confidence_level,
        )

    @cached_property
    def _earlier_audit_count(self) -> int:
        if self.subject.is_batch:
            return 0
        return sum(run.audit_sample_file.exists() for run in list_earlier_runs(self.run))

    def publish(self, plan: AuditPlan, answers: Answers) -> AuditResult:
        """Write audit.json and the certificates. Those for earlier settings are kept up to date."""
        result = self.evaluate(plan, answers)
        for class_name in (None, *plan.class_sizes):
            for precision in {*plan.earlier_precisions, plan.min_precision}:
                file = self._get_certificate_file(class_name, precision)
                if len(indices := self.certify(plan, answers, class_name, precision)[1]):
                    self._write_certificate(file, indices)
                else:
                    file.unlink(missing_ok=True)
        write_text_atomic(self.run.audit_result_file, result.model_dump_json(indent=2) + "\n")
        is_unfinished = result.status == "running" and result.pending_count
        if result.certified_count or not is_unfinished or self.run.certified_file.exists():
            indices = self.certify(plan, answers, plan.main_class, plan.min_precision)[1]
            self._write_certificate(self.run.certified_file, indices)
            if self.run.report_file.exists():
                summary = describe_audit(result, self.run.path)
                replace_summary(self.run.report_file, result=self.run.read_result(), audit=summary)
        return result

    def _get_main_file(self, plan: AuditPlan) -> Path:
        """certified.csv is the uniform sample's certificate, unless there is only a class's."""
        if plan.audited_class is not None and plan.sample:
            return self._get_certificate_file(plan.audited_class, plan.min_precision)
        return self.run.certified_file

    def _get_certificate_file(self, class_name: str | None, precision: float) -> Path:
        stem = "all"
        if class_name is not None:  # The digest separates names that have the same letters.
            digest = hashlib.sha256(class_name.encode(errors="surrogateescape")).hexdigest()
            stem = f"{re.sub('[^A-Za-z0-9]+', '-', class_name)[:40].strip('-')}-{digest[:6]}"
        return self.run.certificates / f"{stem}-{100 * precision:g}.csv"

    def _write_certificate(self, file: Path, indices: np.ndarray) -> None:
        rows = (self.labels.images[index][:3] for index in indices.tolist())
        write_csv(file, ("path", "label", "confidence"), rows)


def _create_batch_directory(batch: LabelSet) -> RunDirectory:
    directory = RunDirectory(batch.path.with_name(f"{batch.path.stem}-audit"))
    if not directory.digests_file.exists():
        directory.create_directory()
        names = [image.path for image in batch.images]
        write_digests(directory, compute_digests(batch.root, names))
    return directory
