"""An audit's result in plain words, for the console, the page and the report."""

import shlex
from math import floor
from pathlib import Path
from typing import NamedTuple

from experiments.artifacts.audit_result import AuditResult, ClassMetrics
from experiments.reporting.summary_text import format_interval

MAX_LISTED_COUNT = 8
LOW_RECALL = 0.5


class AuditSummary(NamedTuple):
    result: AuditResult
    headline: str
    guarantee: str
    details: list[str]
    warnings: list[str]
    action: str  # A few words.
    advice: str
    command: str  # For the next step. It may be empty.

    @property
    def lines(self) -> list[str]:
        warnings = (f"Warning: {warning}" for warning in self.warnings)
        next_step = f"Next: {self.advice} {self.command}".strip()
        return [f"{self.headline}. {self.guarantee}", *self.details, *warnings, next_step]


def describe_audit(result: AuditResult, run_path: Path) -> AuditSummary:
    level, precision = (f"{100 * v:g}%" for v in (result.confidence_level, result.min_precision))
    name, count = result.audited_class, result.certified_count
    population = result.class_metrics[name].predicted_count if name else result.population_count
    scope = f"labels '{name}'" if name else "labels"
    if count:
        guarantee = (
            f"With {level} confidence, at least {precision} of the {count:,} {scope} in "
            f"{result.certified_file} are correct."
        )
    elif result.status == "hopeless":
        guarantee = f"The answers have too many errors to certify {scope} at {precision} precision."
    else:
        guarantee = f"No {scope} are certified at {precision} precision yet."
    details = [_describe_images(result, population)]
    if result.status == "running":
        details.append(
            f"So far the {result.goal_count:,} most confident {scope} are shown to be at least "
            f"{floor(1000 * result.precision_bound) / 10:g}% correct."
        )
    if result.accuracy is not None:
        details.append(
            f"Of {result.sample_count:,} random images, {result.accuracy:.1%} have the right "
            f"label. For all {result.population_count:,} that the model labelled, the accuracy is "
            f"{format_interval(result.accuracy_interval)}."
        )
    if name:
        details.append(_describe_recall(name, result.class_metrics[name], result.sample_count))
    headline = {"running": "In progress", "done": "Done", "hopeless": "Not certifiable"}
    warnings = _list_warnings(result)
    step = _select_next_step(result, run_path, has_warning=bool(warnings))
    return AuditSummary(result, headline[result.status], guarantee, details, warnings, *step)


def _describe_images(result: AuditResult, population: int) -> str:
    name = result.audited_class
    flagged_count = 0 if name else result.flagged_count
    counts = {
        "certified": result.certified_count,
        "not certified, as less confident or found wrong": (
            population - result.certified_count - flagged_count
        ),
        "flagged as belonging to no class": flagged_count,
        "with another label": result.population_count - population,
        "labelled by you": result.given_count,
    }
    if not result.certified_count:
        counts = {key.partition(", as")[0]: count for key, count in counts.items()}
    parts = "; ".join(f"{count:,} {key}" for key, count in counts.items() if count)
    total = result.population_count + result.given_count
    return f"The pool has {total:,} images, counting any copies: {parts}."


def _describe_recall(name: str, metrics: ClassMetrics, uniform_count: int) -> str:
    text = f"A sample of images labelled '{name}' cannot find those that the model missed"
    if not uniform_count:
        return f"{text}, so its recall is unknown. An audit of all images bounds it."
    interval = format_interval(metrics.recall_interval)
    return f"{text}. With the {uniform_count:,} random images, its recall is {interval}."


def _list_warnings(result: AuditResult) -> list[str]:
    warnings, unseen = [], []
    for name, metrics in result.class_metrics.items():
        found_count, missed_count = metrics.correct_count, metrics.missed_count
        if missed_count and (
            missed_count >= found_count or metrics.recall_interval[1] < LOW_RECALL
        ):
            warnings.append(
                f"The model missed {missed_count:,} of the {found_count + missed_count:,} sampled "
                f"images of '{name}'. Its recall is {format_interval(metrics.recall_interval)}."
            )
        elif not found_count and name.casefold() != "unknown" and result.status != "running":
            unseen.append(name)
    if (extra_count := len(warnings) - MAX_LISTED_COUNT) > 0:
        warnings[MAX_LISTED_COUNT:] = [f"{extra_count:,} more classes have a low recall."]
    if unseen and not result.audited_class:
        names = ", ".join(unseen[:MAX_LISTED_COUNT]) + (", …" if unseen[MAX_LISTED_COUNT:] else "")
        warnings.append(
            f"The sample has no correct label of these classes, so their recall may be 0: {names}."
        )
    if result.skipped_count:
        warnings.append(f"Skipped images count as errors until answered: {result.skipped_count:,}.")
    if result.earlier_audit_count:
        count = result.earlier_audit_count + 1
        risk = min(count * (1 - result.confidence_level), 1)
        warnings.append(
            f"This is audit {count} of this pool. If you repeat audits until one passes, the "
            f"chance of a false certificate is up to {risk:.0%}."
        )
    return warnings


def _select_next_step(result: AuditResult, path: Path, has_warning: bool) -> tuple[str, str, str]:
    run = shlex.quote(str(path))
    if result.status == "running":
        count = result.additional_sample_count or result.skipped_count
        command = f"reshift audit {run}"
        size = result.sample_count
        if name := result.audited_class:
            command += f" --class {shlex.quote(name)}"
            size = result.class_metrics[name].sample_count
        if count > result.pending_count:
            command += f" --size {size + count}"
        return "Continue the audit", f"About {count:,} more labels should finish it.", command
    if result.status == "hopeless" and path.is_file():
        return "Adapt again", "Add these images to the pool, and run `reshift update`.", ""
    if result.status == "hopeless":
        advice = "Label more images and adapt again, or choose a lower precision."
        return "Label more", advice, f"reshift label {run}"
    advice = f"Use the labels in {result.certified_file}"
    return "Use the labels", advice + (", but read the warnings first." if has_warning else "."), ""
