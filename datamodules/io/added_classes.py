"""Classes that target labels add to the source's."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io import listing
from datamodules.io.class_names import NamePolicy, validate_new_name
from datamodules.io.label_files import NUMBER, LabelRow, create_label_matcher, iterate_label_rows
from datamodules.io.listing import UNKNOWN, UnknownClassError, normalise_class_name

MAX_ADDED_COUNT = 500


def include_unknown(classes: Sequence[str]) -> list[str]:
    if UNKNOWN in map(normalise_class_name, classes):
        return list(classes)
    return [*classes, UNKNOWN]


def list_label_rows(labels: Path) -> Iterable[LabelRow]:
    """`labels` is a CSV, or a directory of class directories, each of which gives one row."""
    if labels.is_file():
        return iterate_label_rows(labels)
    listing.require_directory(labels, "--labels")
    directories = filter(listing.list_files_recursively, listing.list_subdirectories(labels))
    return [LabelRow(f"--labels ({labels})", "", directory.name) for directory in directories]


def find_added_rows(rows: Iterable[LabelRow], classes: Sequence[str]) -> list[LabelRow]:
    """Return a row for each label that is no class, sorted by label, with `unknown` last."""
    match_label, added = create_label_matcher(classes), dict[str, LabelRow]()
    for row in rows:
        key = normalise_class_name(row.label)
        try:
            if row.is_new or key not in added:
                match_label(row)
        except UnknownClassError:
            # An apostrophe keeps a number apart from a class of the same value.
            is_escaped = row.label.startswith("'") and NUMBER.fullmatch(row.label[1:])
            added[key] = row._replace(label=row.label[1:]) if is_escaped else row
        if len(added) > MAX_ADDED_COUNT:
            raise InputError(
                f"{row.context}: over {MAX_ADDED_COUNT} labels are no source class. Check "
                "the columns."
            )
    unknown_row = added.pop(UNKNOWN, None)
    added_rows = sorted(added.values(), key=lambda row: row.label)
    if unknown_row:
        added_rows.append(unknown_row._replace(label=UNKNOWN, is_new=True))
    return added_rows


def validate_added_rows(
    rows: Sequence[LabelRow], classes: Sequence[str], policy: NamePolicy
) -> None:
    """Each of `rows` is compared with `classes`, with `unknown`, and with the other rows."""
    names = [*classes, UNKNOWN, *(row.label for row in rows)]
    for row in rows:
        validate_new_name(row, [name for name in names if name != row.label], policy)
