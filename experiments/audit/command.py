"""`reshift audit`: each call evaluates the rows answered so far, or adds rows to audit.csv."""

from pathlib import Path

from datamodules.errors import InputError
from experiments.artifacts.label_sets import read_label_set
from experiments.audit.procedure import Audit, AuditOptions
from experiments.reporting.audit_summary import describe_audit

DEFAULT_SIZE = 150


def run_audit(path: Path, size: int | None, options: AuditOptions) -> str:
    """Return the text for the console."""
    audit, lines = Audit(read_label_set(path)), []
    audit.files.validate_images(audit.paths)
    with audit.answers.lock:
        plan = audit.read_plan()
        if options.class_name is None and size is None and not plan.sample:
            options = options._replace(class_name=plan.audited_class)
        audit.apply_options(plan, options)
        scope = plan.audited_class
        old_size = len(audit.list_requested(plan, scope))
        if size is not None and size < max(old_size, 1):
            raise InputError(f"--size must be at least {max(old_size, 1)}: a sample cannot shrink.")
        plan.has_fixed_size |= size is not None
        is_started = scope in plan.class_sizes if scope else bool(old_size)
        answers = audit.request_images(plan, size or (old_size if is_started else DEFAULT_SIZE))
        size = len(audit.list_requested(plan, scope))
        if size == old_size and len(audit.create_sample(plan, answers, scope).indices):
            result = audit.publish(plan, answers)
            if result.additional_sample_count and not (plan.has_fixed_size or result.pending_count):
                answers = audit.request_images(plan, size + result.additional_sample_count)
                result = audit.publish(plan, answers)
            lines = describe_audit(result, audit.subject.path).lines
            lines.append(f"Results: {audit.run.audit_result_file}")
            if result.status != "running":
                return "\n".join(lines)
    if count := list(answers.values()).count(""):
        page_hint = "" if audit.subject.is_batch else ", or use the Audit tab of `reshift label`"
        lines.append(
            f"{audit.answers.path} has {count:,} images to label. Fill in its label column from "
            f"the top{page_hint}. Run `reshift audit` again at any time: it says when you can stop."
        )
    return "\n".join(lines)
