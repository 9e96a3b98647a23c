"""Read files of paths and labels, as people and spreadsheets save them."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from datamodules.errors import InputError
from datamodules.io.annotation_exports import is_annotation_export, read_annotation_export
from datamodules.io.listing import (
    PAGE_SUFFIX,
    FileList,
    get_class_index,
    list_files_recursively,
    parse_page_name,
)
from datamodules.io.path_suffixes import SuffixIndex
from datamodules.io.tables import iterate_table

MAX_CACHED_NUMBER_COUNT = 4096
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d{1,3})?", re.I | re.ASCII)
DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}$)")  # "1,000" could also mean a thousand.


class LabelRow(NamedTuple):
    context: str  # For error messages.
    path: str
    label: str
    is_new: bool = False  # The user has confirmed that the label is a new class.
    is_foreign_path: bool = False  # Another tool wrote the path, from a root of its own.


def iterate_label_rows(file: Path, allow_empty: bool = False) -> Iterator[LabelRow]:
    """A model's predictions are rejected."""
    if is_annotation_export(file):
        yield from _iterate_export_rows(file)
        return
    for context, cells in iterate_table(file, ["path", "label"], allow_empty):
        if _is_prediction(cells):
            raise InputError(
                f"{context} is a model's prediction, not a person's label. Keep only the rows that "
                "you have checked, and only the columns 'path' and 'label'."
            )
        if not cells["path"] or "\0" in cells["path"]:
            raise InputError(f"{context} has a label but no valid path.")
        yield LabelRow(context, cells["path"], cells["label"], is_marked_new(cells))


def _iterate_export_rows(file: Path) -> Iterator[LabelRow]:
    annotations = [annotation for annotation in read_annotation_export(file) if annotation.labels]
    if not annotations:
        raise InputError(f"{file} has no image with a person's choice or tag.")
    for path, labels in annotations:
        for label in labels:  # A second, different one is an error when the rows are collected.
            yield LabelRow(str(file), path, str(label).strip(), is_foreign_path=True)


def _match_foreign_path(row: LabelRow, index: SuffixIndex, root: Path) -> str:
    matches = index.find_matches(row.path)
    if not matches:
        raise InputError(f"{row.context} names {row.path!r}, which is not in {root}.")
    if len(matches) > 1:
        raise InputError(
            f"{row.context} names {row.path!r}, which could be {matches[0]!r} or {matches[1]!r} "
            f"in {root}. Annotate files with distinct names, or with their directories."
        )
    return matches[0]


def is_marked_new(cells: dict[str, str]) -> bool:
    return cells.get("new", "").casefold() in ("yes", "true", "1")


def _is_prediction(cells: dict[str, str]) -> bool:
    """Every file of predictions that reshift writes has a `confidence` from 0 to 1 in each row."""
    status = cells.get("status", "").casefold()
    if status == "predicted":
        return True
    if status == "given" or "suggestion" in cells:  # The confidence is then not the label's.
        return False
    confidence = _parse_number(cells.get("confidence", "").replace(",", "."))
    return confidence is not None and 0 <= confidence <= 1


def create_label_matcher(classes: Sequence[str]) -> Callable[[LabelRow], int]:
    """A spreadsheet turns the class 010 into 10, so labels also match by numeric value."""
    by_value: dict[Decimal | None, list[str]] = {}
    for name in classes:
        by_value.setdefault(_parse_number(name), []).append(name)
    by_value.pop(None, None)
    indices: dict[str, int] = {}

    def match_label(row: LabelRow) -> int:
        if row.label not in indices:
            name, names = row.label, by_value.get(_parse_number(row.label), [])
            if len(names) > 1 and not re.match(r"0\d", name):
                hint = f"Put an apostrophe before the exact name, as in '{names[0]}."
                raise InputError(f"{row.context}: {name!r} could be any of {names}. {hint}")
            if len(names) == 1 or (name not in classes and name.removeprefix("'") in classes):
                name = names[0] if names else name[1:]
            indices[row.label] = get_class_index(name, classes, row.context)
        return indices[row.label]

    return match_label


@lru_cache(MAX_CACHED_NUMBER_COUNT)
def _parse_number(text: str) -> Decimal | None:
    text = DECIMAL_COMMA.sub(".", text)
    return Decimal(text) if NUMBER.fullmatch(text) else None


def create_path_matcher(pool: FileList) -> Callable[[LabelRow], str]:
    """Paths are relative to the pool or the working directory. An absolute one may be elsewhere."""
    pool_names = {unicodedata.normalize("NFC", name): name for name in pool.labels}
    get_suffix_index = cache(lambda: SuffixIndex(pool.labels))

    def match_path(row: LabelRow) -> str:
        if row.is_foreign_path:
            return _match_foreign_path(row, get_suffix_index(), pool.root)
        if row.path in pool.labels:
            return row.path
        path = PurePosixPath(row.path.replace("\\", "/"))
        candidates = row.path, str(path), os.path.relpath(path, pool.root).replace(os.sep, "/")
        for candidate in (unicodedata.normalize("NFC", text) for text in candidates):
            stem = candidate if candidate in pool_names else PAGE_SUFFIX.sub("", candidate)
            if stem in pool_names:
                return pool_names[stem] + candidate[len(stem) :]
        if Path(row.path).is_absolute() and os.path.isfile(parse_page_name(pool.root, row.path)[0]):  # noqa: PTH113
            return row.path
        cause = f"is not in {pool.root}.{_get_encoding_hint(row)}"
        raise InputError(f"{row.context} names {row.path!r}, which {cause}")

    return match_path


def read_pool_labels(file: Path, pool: FileList, classes: Sequence[str]) -> FileList:
    match_path, match_label, labels = (
        create_path_matcher(pool),
        create_label_matcher(classes),
        dict[str, int](),
    )
    for row in iterate_label_rows(file):
        add_label(labels, match_path(row), match_label(row), row)
    return FileList(pool.root, labels)


def read_labelled_files(file: Path, classes: Sequence[str], labels: dict[str, int]) -> None:
    """Add the file's rows to `labels`, by absolute path. An export's images are below it."""
    match_label = create_label_matcher(classes)
    get_suffix_index = cache(lambda: SuffixIndex(list_files_recursively(file.parent)))
    for row in iterate_label_rows(file):
        if row.is_foreign_path:
            row = row._replace(path=_match_foreign_path(row, get_suffix_index(), file.parent))
        add_label(labels, _resolve_row_path(file, row), match_label(row), row)


def _resolve_row_path(file: Path, row: LabelRow) -> str:
    """Return the absolute path of a row's image, which is relative to the CSV or absolute."""
    for text in (row.path, row.path.replace("\\", "/")):
        for name in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
            if os.path.isfile(file.parent / parse_page_name(file.parent, name)[0]):  # noqa: PTH113
                return str((file.parent / name).absolute())
    hint = _get_encoding_hint(row) or f" Paths are absolute, or relative to {file.parent}."
    raise InputError(f"{row.context} names {row.path!r}, which is not a file.{hint}")


def add_label(labels: dict[str, int], name: str, label: int, row: LabelRow) -> None:
    if labels.setdefault(name, label) != label:
        raise InputError(f"{row.context} gives {row.path!r} a second, different label. Keep one.")


def _get_encoding_hint(row: LabelRow) -> str:
    return " Save the file as CSV UTF-8." * bool(re.search("[\udc80-\udcff]", row.path + row.label))
