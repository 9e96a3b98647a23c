"""An audit as the page runs it: it draws images as they are needed, and ends by itself."""

from pathlib import Path
from typing import Any

from experiments.artifacts.audit_result import AuditResult
from experiments.artifacts.label_sets import create_run_label_set
from experiments.audit.certification import Certificate
from experiments.audit.plan import AuditPlan
from experiments.audit.procedure import Answers, Audit, AuditOptions
from experiments.labelling.answer_store import AnswerStore
from experiments.labelling.run_view import RunView
from experiments.reporting.audit_summary import describe_audit
from experiments.reporting.summary_text import format_interval

LOOKAHEAD_COUNT = 20  # Unanswered images that are drawn ahead.


class AuditSession:
    """Hold `store.file.lock` while using it. Only the methods that take input write anything."""

    def __init__(self, view: RunView) -> None:
        self.view, self.audit = view, Audit(create_run_label_set(view.run, view.images))
        self.audit.files = view.files
        self.store = AnswerStore(
            self.audit.answers, view.run.audit_history_file, view.result.classes
        )
        self._result: tuple[object, AuditResult] | None = None
        self._has_valid_images = False

    def start(self, options: AuditOptions) -> None:
        plan = self.audit.read_plan()
        self.audit.apply_options(plan, options)
        self._has_valid_images = False
        self._validate_images()
        self.audit.request_images(plan, LOOKAHEAD_COUNT)
        self.advance()

    def advance(self, should_publish: bool = False) -> None:
        """Called after every change to the answers."""
        plan = self.audit.read_plan()
        answers = self.audit.read_answers(plan)
        reached_count = len(self.audit.create_sample(plan, answers, plan.audited_class).indices)
        if (
            len(self.audit.list_requested(plan, plan.audited_class))
            < reached_count + LOOKAHEAD_COUNT // 2
        ):
            answers = self.audit.request_images(plan, reached_count + LOOKAHEAD_COUNT)
        is_published = self.view.run.audit_result_file.exists()
        if should_publish or is_published or self._certify(plan, answers).status != "running":
            self._validate_images()
            self._result = (plan, answers), self.audit.publish(plan, answers)

    def _validate_images(self) -> None:
        """Each image is checked again when it is shown, and all are before a download."""
        if not self._has_valid_images:
            self.audit.files.validate_images(self.audit.paths)
            self._has_valid_images = True

    def publish_for_download(self) -> Path:
        self._has_valid_images = False
        self.advance(should_publish=True)
        assert self._result
        return self.view.run.path / self._result[1].certified_file

    def _certify(self, plan: AuditPlan, answers: Answers) -> Certificate:
        return self.audit.certify(plan, answers, plan.audited_class, plan.min_precision)[0]

    def _list_open_paths(self, plan: AuditPlan, answers: Answers) -> list[str]:
        """Skipped images come last."""
        requested = self.audit.list_requested(plan, plan.audited_class).tolist()
        reached_count = len(self.audit.create_sample(plan, answers, plan.audited_class).indices)
        paths = (self.audit.paths[i] for i in requested[reached_count:] + requested[:reached_count])
        return [path for path in paths if not answers[path]]

    def list_hidden_paths(self) -> list[str]:
        plan = self.audit.read_plan()
        answers = self.audit.read_answers(plan)
        is_open = self._certify(plan, answers).status == "running"
        return self._list_open_paths(plan, answers) if is_open else []

    def get_state(self) -> dict[str, Any]:
        plan = self.audit.read_plan()
        answers = self.audit.read_answers(plan)
        state: dict[str, Any] = {
            "precision": plan.min_precision,
            "confidenceLevel": plan.confidence_level,
            "className": plan.audited_class,
            "modelClasses": self.view.result.classes,
            "answerCount": sum(map(bool, answers.values())),
            "status": None,
            "items": [],
            "summary": None,
        }
        if not answers:
            return state
        certificate = self._certify(plan, answers)
        paths = self._list_open_paths(plan, answers)
        state |= {
            "status": certificate.status,
            "bound": certificate.precision_bound,
            "goalCount": certificate.goal_size,
            "remainingCount": certificate.additional_count,
            "skippedCount": int(
                self.audit.create_sample(plan, answers, plan.audited_class).is_skipped.sum()
            ),
            "items": [
                {"index": self.view.indices[p], "path": p, "suggestions": []} for p in paths[:200]
            ],
        }
        if certificate.status != "running" or self.view.run.audit_result_file.exists():
            if self._result is None or self._result[0] != (plan, answers):
                self._result = (plan, answers), self.audit.evaluate(plan, answers)
            state["summary"] = self._format_summary(self._result[1])
        return state

    def _format_summary(self, result: AuditResult) -> dict[str, Any]:
        summary = describe_audit(result, self.view.run.path)
        rows = [
            [
                name,
                f"{metrics.predicted_count:,}",
                f"{metrics.correct_count:,} of {metrics.sample_count:,}",
                format_interval(metrics.precision_interval),
                f"{metrics.missed_count:,}",
                format_interval(metrics.recall_interval),
            ]
            for name, metrics in result.class_metrics.items()
        ]
        text = {key: value for key, value in summary._asdict().items() if key != "result"}
        return text | {"certifiedCount": result.certified_count, "rows": rows}
