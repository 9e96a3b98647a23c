"""A task as the page sees it: its runs, its source examples, and its one store of answers."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from datamodules.errors import InputError
from datamodules.io.listing import UNLABELLED, FileList
from datamodules.io.user_dataset import list_user_dataset
from experiments.artifacts.answers import AnswerFile
from experiments.artifacts.kept_answers import list_given_labels
from experiments.artifacts.lineage import find_latest_run, list_earlier_runs
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.schema import RunConfig
from experiments.labelling.answer_store import AnswerStore
from experiments.labelling.audit_session import AuditSession
from experiments.labelling.run_view import RunView
from experiments.reporting.summary_text import format_estimate_range

EXAMPLE_COUNT = 3
MAX_CHANGE_COUNT = 5


class Task:
    """A run's number is its position in `runs`, which only grows."""

    def __init__(self, run: RunDirectory) -> None:
        latest = find_latest_run(run)
        view = RunView(latest)
        self.runs = [*list_earlier_runs(latest), latest]
        self.config: RunConfig = view.config
        self._views = {len(self.runs) - 1: view}
        self._audits: dict[int, AuditSession] = {}
        for option, path in (
            ("target", view.root),
            *(("source", s) for s in self.config.sources),
            ("classes", self.config.classes),
        ):
            if path and not path.exists():
                raise InputError(
                    f"{path} does not exist. If it has moved, pass its new path as --{option}."
                )
        index = list_user_dataset(self.config.sources, view.root, class_file=self.config.classes)
        self.source_paths = list(index.source.labels)
        self.source_names = [index.classes[label] for label in index.source.labels.values()]
        # By directory and file name, which stay the same when the source moves.
        self.source_indices = {Path(path).parts[-2:]: i for i, path in enumerate(self.source_paths)}
        first = self.runs[0]
        pool = FileList(view.root, dict.fromkeys(view.paths, UNLABELLED))
        file = AnswerFile(first.answers_file, pool, index.classes)
        self.store = AnswerStore(file, first.answer_history_file, index.classes, first.renames_file)
        with file.lock:
            if not file.path.exists():
                if self.config.rename_classes:
                    first.renames_file.write_bytes(self.config.rename_classes.read_bytes())
                file.write(list_given_labels(latest, self.config, view.images))
        members = defaultdict(list)
        for source_index, name in enumerate(self.source_names):
            members[name].append(source_index)
        self.examples = {
            name: indices[:: max(len(indices) // EXAMPLE_COUNT, 1)][:EXAMPLE_COUNT]
            for name, indices in members.items()
        }

    def refresh_runs(self) -> None:
        if (latest := find_latest_run(self.runs[-1])).path != self.runs[-1].path:
            self.runs = [*list_earlier_runs(latest), latest]

    def get_view(self, number: int) -> RunView:
        if not 0 <= number < len(self.runs):
            raise InputError(f"This task has no run {number}.")
        view = self._views.get(number)
        if view is None or (not view.is_finished and view.run.is_finished()):
            view = self._views[number] = RunView(self.runs[number])
            view.root = view.files.root = self.config.target or view.root  # It may have moved.
        return view

    def get_audit(self, number: int) -> AuditSession:
        if not (view := self.get_view(number)).is_finished:
            raise InputError("This run is still fine-tuning. Audit it when it has finished.")
        if number not in self._audits:
            self._audits[number] = AuditSession(view)
        return self._audits[number]

    def create_hidden_mask(self, number: int) -> np.ndarray:
        """An open audit's next images must not be seen with the model's label."""
        view = self.get_view(number)
        if not (view.is_finished and view.run.audit_plan_file.exists()):
            return view.create_mask([])
        return view.create_mask(self.get_audit(number).list_hidden_paths())

    def compare_with_earlier(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the labels that the model changed, and the earlier run's labels."""
        view = self.get_view(number)
        if number == 0:
            return view.create_mask([]), np.full(len(view.paths), "", dtype=object)
        earlier = self.get_view(number - 1)
        before = np.array([*self.store.translate_names(earlier.names), ""], dtype=object)
        before = before[view.list_earlier_labels(earlier)]
        is_changed = (before != self._list_label_names(view)) & (before != "") & ~view.is_given
        return is_changed, before

    def _list_label_names(self, view: RunView) -> np.ndarray:
        return np.array(self.store.translate_names(view.names), dtype=object)[view.labels]

    def describe_run(self, number: int) -> list[str]:
        view, lines = self.get_view(number), []
        if view.result.estimated_accuracy is not None:
            lines.append(f"Estimated accuracy, unverified: {format_estimate_range(view.result)}.")
        if not view.is_finished:
            lines.append("These labels are preliminary: fine-tuning has not finished.")
        if number:
            is_changed, before = self.compare_with_earlier(number)
            after = self._list_label_names(view)
            changes = Counter(zip(before[is_changed], after[is_changed], strict=True))
            pairs = changes.most_common(MAX_CHANGE_COUNT)
            details = "".join(f" {count:,} from {old} to {new}." for (old, new), count in pairs)
            lines.append(f"Labels that the model changed: {changes.total():,}.{details}")
        return lines + [warning.message.replace("`", "") for warning in view.result.warnings]
