"""`reshift audit`: each call evaluates the rows answered so far, or adds rows to audit.csv."""

from datamodules.errors import InputError
from experiments.artifacts.labels import read_labels
from experiments.artifacts.run_directory import RunDirectory
from experiments.audit.procedure import Audit, AuditOptions
from experiments.reporting.audit_summary import describe_audit

DEFAULT_SIZE = 150


def run_audit(run: RunDirectory, size: int | None, options: AuditOptions) -> str:
    """Return the text for the console."""
    run.require_finished()
    audit, lines = Audit(run, read_labels(run.labels_file)), []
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
            lines = [*describe_audit(result, run.path).lines, f"Results: {run.audit_result_file}"]
            if result.status != "running":
                return "\n".join(lines)
    if count := list(answers.values()).count(""):
        lines.append(
            f"{audit.answers.path} has {count:,} images to label. Fill in its label column from "
            "the top, or use the Audit tab of `reshift label`. Run `reshift audit` again at any "
            "time: it says when you can stop."
        )
    return "\n".join(lines)
