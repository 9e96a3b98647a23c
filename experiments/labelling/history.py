"""Edits to answers, in an append-only file, so that undo and redo survive a restart."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

Changes = dict[str, tuple[str, str]]  # The old and the new value. An empty one is absent.
Action = Literal["edit", "undo", "redo"]


class ConflictError(Exception):
    """Another tab or program has changed what the page shows."""


class Edit(NamedTuple):
    id: str
    description: str
    answers: Changes  # By image path.
    classes: Changes = {}  # By source class.
    rename: tuple[str, str] | None = None  # The class that this edit renamed, merged or removed.

    def invert(self) -> "Edit":
        answers, classes = (
            {key: (new, old) for key, (old, new) in changes.items()}
            for changes in (self.answers, self.classes)
        )
        return self._replace(answers=answers, classes=classes)


class Record(NamedTuple):
    time: str
    action: Action
    edit: Edit  # As it was applied, so inverted for an undo.


class History:
    """Hold the answer file's lock while using it."""

    def __init__(self, file: Path) -> None:
        self.file, self._offset = file, 0
        self.records: list[Record] = []
        self.undo_stack: list[Edit] = []
        self.redo_stack: list[Edit] = []

    def refresh(self) -> None:
        """Read the lines that any process has appended. A kill can leave an incomplete one."""
        if not self.file.exists():
            return
        with self.file.open("rb") as stream:
            stream.seek(self._offset)
            for line in stream:
                with suppress(ValueError, TypeError, KeyError, IndexError):
                    values = json.loads(line)
                    self._replay(Record(values["time"], values["action"], Edit(**values["edit"])))
            self._offset = stream.tell()

    def _replay(self, record: Record) -> None:
        if record.action == "undo":
            self.redo_stack.append(self.undo_stack.pop())
        elif record.action == "redo":
            self.undo_stack.append(self.redo_stack.pop())
        else:
            self.undo_stack.append(record.edit)
            self.redo_stack.clear()
        self.records.append(record)

    def append(self, action: Action, edit: Edit) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        line = json.dumps({"format": 1, "time": time, "action": action, "edit": edit._asdict()})
        with self.file.open("a", encoding="ascii") as stream:
            stream.write(f"\n{line}")  # The newline ends any incomplete line before it.
            stream.flush()
            os.fsync(stream.fileno())
        self.refresh()

    def select_edit(self, action: Action, expected_id: str | None) -> Edit | None:
        """Return what an undo or a redo would apply."""
        self.refresh()
        stack = self.undo_stack if action == "undo" else self.redo_stack
        if expected_id is not None and [edit.id for edit in stack[-1:]] != [expected_id]:
            raise ConflictError("Another tab has answered since. Correct this answer in Review.")
        if not stack:
            return None
        return stack[-1].invert() if action == "undo" else stack[-1]


def apply_changes(values: Mapping[str, str], changes: Changes) -> dict[str, str]:
    """A value that was edited by hand since is kept."""
    return dict(values) | {
        key: new for key, (old, new) in changes.items() if values.get(key, "") == old
    }
