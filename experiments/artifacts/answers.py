"""A CSV of a person's answers, which a page, a command and a spreadsheet may all edit."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from datamodules.errors import InputError
from datamodules.io.added_classes import find_added_rows, include_unknown, validate_added_rows
from datamodules.io.class_names import NamePolicy
from datamodules.io.csv_files import write_csv
from datamodules.io.label_files import (
    LabelRow,
    create_label_matcher,
    create_path_matcher,
    iterate_label_rows,
)
from datamodules.io.listing import FileList
from datamodules.io.tables import iterate_table

COLUMNS = ("path", "label", "new")


class AnswerFile:
    """Hold `lock` from a `read` to its `write`. Labels outside `source_classes` are marked new.

    A random sample keeps its unanswered rows, and may name any other class: that trains nothing.
    """

    def __init__(
        self, path: Path, pool: FileList, source_classes: Sequence[str], is_sample: bool = False
    ) -> None:
        self.path, self.lock = path, FileLock(path.with_name(f".{path.name}.lock"))
        self._classes, self._match_path = include_unknown(source_classes), create_path_matcher(pool)
        self._is_sample = is_sample
        self._cache: tuple[bytes, dict[str, str]] = (b"", {})

    def read(self) -> dict[str, str]:
        """Return the labels by path, both in their canonical spelling."""
        contents = self.path.read_bytes() if self.path.exists() else b""
        if contents != self._cache[0]:
            self._cache = contents, self._parse_rows() if contents else {}
        return dict(self._cache[1])

    def _parse_rows(self) -> dict[str, str]:
        rows = list(iterate_label_rows(self.path, allow_empty=True))
        added = find_added_rows(rows, self._classes)
        validate_added_rows(added, self._classes, NamePolicy(allows_new_classes=self._is_sample))
        classes = self._classes + [row.label for row in added]
        match_label, answers = create_label_matcher(classes), dict[str, str]()
        for row in rows:
            label = classes[match_label(row)]
            if answers.setdefault(self._match_path(row), label) != label:
                raise InputError(
                    f"{row.context} gives {row.path!r} a second, different label. Keep one."
                )
        return answers

    def update(self, answers: dict[str, str]) -> None:
        """Replace the labels. A sample keeps its rows and their order."""
        if self._is_sample:
            rows = iterate_table(self.path, COLUMNS[:2], allow_empty=True, all_rows=True)
            paths = (self._find_path(context, cells["path"]) for context, cells in rows)
            self.write(dict.fromkeys(filter(None, paths), "") | answers)
        else:
            self.write({path: label for path, label in answers.items() if label})

    def _find_path(self, context: str, path: str) -> str:
        """A row without a label need not name an image."""
        with suppress(InputError):
            return path and self._match_path(LabelRow(context, path, ""))
        return path

    def write(self, answers: dict[str, str]) -> None:
        """The file is on disk when this returns. An empty label is a row still to be answered."""
        added = set(answers.values()) - {"", *self._classes}
        match_label, cells = create_label_matcher([*self._classes, *added]), {"": ""}
        for label in set(answers.values()) - {""}:
            try:
                match_label(LabelRow("", "", label))
                cells[label] = label
            except InputError:  # A number that two classes share, such as 10 and 010.
                cells[label] = f"'{label}"
        extra_columns, extra_cells = self._read_extra_columns()
        width, blank = len(COLUMNS) if added else 2, [""] * len(extra_columns)
        rows = (
            [*(path, cells[label], "yes" * (label in added))[:width], *extra_cells.get(path, blank)]
            for path, label in (answers | {p: "" for p in extra_cells if p not in answers}).items()
        )
        write_csv(self.path, [*COLUMNS[:width], *extra_columns], rows)

    def _read_extra_columns(self) -> tuple[list[str], dict[str, list[str]]]:
        """Return the columns that a user added, and their cells by path."""
        if not self.path.exists():
            return [], {}
        columns, extra_cells = [], {}
        for context, cells in iterate_table(
            self.path, COLUMNS[:2], allow_empty=True, all_rows=True
        ):
            columns = [name for name in cells if name not in COLUMNS]
            if any(values := [cells[name] for name in columns]):
                extra_cells[self._find_path(context, cells["path"])] = values
        return columns, extra_cells
