"""A set of answers with its history: the task's labels, or one audit's answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.added_classes import include_unknown
from datamodules.io.class_file import read_class_renames
from datamodules.io.class_names import is_placeholder, is_similar_name
from datamodules.io.csv_files import write_csv
from datamodules.io.listing import UNKNOWN, normalise_class_name
from experiments.artifacts.answers import AnswerFile
from experiments.labelling.history import Action, ConflictError, Edit, History, apply_changes


class AnswerStore:
    """Hold `file.lock` while using it. Without a `renames_file`, its classes cannot be renamed."""

    def __init__(
        self,
        file: AnswerFile,
        history_file: Path,
        source_classes: Sequence[str],
        renames_file: Path | None = None,
    ) -> None:
        self.file, self.history = file, History(history_file)
        self.source_classes, self.renames_file = source_classes, renames_file

    def read_renames(self) -> dict[str, str]:
        """Return the current name of every source class, which is empty if it was removed."""
        renames = {name: name for name in self.source_classes}
        if self.renames_file and self.renames_file.exists():
            renames |= read_class_renames(self.renames_file)
        return renames

    def write_renames(self, renames: Mapping[str, str], file: Path) -> None:
        rows = [(name, new_name) for name, new_name in renames.items() if name != new_name]
        write_csv(file, ("label", "new_label"), rows)

    def list_classes(self) -> list[str]:
        names = [*self.read_renames().values(), *sorted(set(self.file.read().values()))]
        classes = list(dict.fromkeys(name for name in names if name not in ("", UNKNOWN)))
        return include_unknown(classes)

    def translate_names(self, names: Sequence[str]) -> list[str]:
        """Return the current name of each class of an earlier run, or `unknown` if it has none."""
        self.history.refresh()
        current, translated = set(self.list_classes()), list(names)
        for old, new in filter(None, (edit.rename for edit in self.history.undo_stack)):
            translated = [
                new if name == old and name not in current else name for name in translated
            ]
        return [name if name in current else UNKNOWN for name in translated]

    def resolve_name(self, name: str) -> tuple[str, str | None]:
        """Return the class's own spelling, or else the new name and a class that it resembles."""
        classes, key = self.list_classes(), normalise_class_name(name)
        if name in classes:
            return name, None
        if match := next((other for other in classes if normalise_class_name(other) == key), None):
            return match, None
        if not key or is_placeholder(name):
            raise InputError(f"'{name}' is no class name. Skip the image, or choose unknown.")
        return name.strip(), next(
            (other for other in classes if is_similar_name(name, other)), None
        )

    def save_answers(
        self, edit_id: str, previous: Mapping[str, str], label: str, is_new: bool
    ) -> None:
        """Store `label` for all paths or none. `previous` has the answers that the page showed."""
        if label and not is_new and label not in self.list_classes():
            raise ConflictError(f"There is no class '{label}' any more. Choose another.")
        label, answers = label and self.resolve_name(label)[0], self.file.read()
        for path, expected in previous.items():
            if (stored := answers.get(path, "")) not in (expected, label):
                raise ConflictError(
                    f"{path} was labelled '{stored}' elsewhere. That answer is kept."
                )
        subject = next(iter(previous)) if len(previous) == 1 else f"{len(previous):,} images"
        description = f"Labelled {subject} as {label}" if label else f"Cleared {subject}"
        changes = {path: (answers.get(path, ""), label) for path in previous}
        self._apply_edit("edit", Edit(edit_id, description, changes))

    def rename_class(self, edit_id: str, name: str, new_name: str) -> None:
        """An existing `new_name` merges the two classes, and an empty one removes `name`."""
        classes, renames = self.list_classes(), self.read_renames()
        if name not in classes or name == UNKNOWN:
            raise ConflictError(f"'{name}' is no class that can be changed.")
        if new_name and normalise_class_name(new_name) != normalise_class_name(name):
            new_name = self.resolve_name(new_name)[0]
        description = f"Renamed {name} to {new_name}" if new_name else f"Removed {name}"
        if new_name in classes:
            description = f"Merged {name} into {new_name}"
        source_name = "" if new_name == UNKNOWN else new_name
        class_changes = {key: (name, source_name) for key in renames if renames[key] == name}
        if len(set(apply_changes(renames, class_changes).values()) - {""}) < 2:
            raise InputError("At least two classes with source images must remain.")
        answers = {
            path: (name, new_name) for path, label in self.file.read().items() if label == name
        }
        self._apply_edit(
            "edit", Edit(edit_id, description, answers, class_changes, (name, new_name))
        )

    def revert(self, action: Action, expected_id: str | None) -> Edit | None:
        """Undo or redo, and return what was applied."""
        if edit := self.history.select_edit(action, expected_id):
            self._apply_edit(action, edit)
        return edit

    def _apply_edit(self, action: Action, edit: Edit) -> None:
        self.file.update(apply_changes(self.file.read(), edit.answers))
        if edit.classes and self.renames_file:
            self.write_renames(apply_changes(self.read_renames(), edit.classes), self.renames_file)
        self.history.append(action, edit)
