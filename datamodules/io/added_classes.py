"""Classes that target labels add to the source's, and telling them from typing errors."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io import listing
from datamodules.io.label_files import LabelRow, create_label_matcher, iterate_label_rows
from datamodules.io.listing import UNKNOWN, UnknownClassError, normalise_class_name

MIN_TYPO_SIMILARITY, MAX_ADDED_COUNT = 0.75, 500


def include_unknown(classes: Sequence[str]) -> list[str]:
    return [*classes, *[UNKNOWN] * (UNKNOWN not in map(normalise_class_name, classes))]


def find_added_classes(labels: Path, classes: Sequence[str]) -> list[str]:
    """`labels` is a CSV, or a directory of class directories."""
    if labels.is_file():
        return find_added_names(iterate_label_rows(labels), classes)
    listing.require_directory(labels, "--labels")
    directories = filter(listing.list_files_recursively, listing.list_subdirectories(labels))
    return find_added_names(
        (LabelRow(f"--labels ({labels})", "", d.name) for d in directories), classes
    )


def find_added_names(rows: Iterable[LabelRow], classes: Sequence[str]) -> list[str]:
    """Return the labels that are no class, sorted, with `unknown` last."""
    match_label, added = create_label_matcher(classes), dict[str, LabelRow]()
    for row in rows:
        key = normalise_class_name(row.label)
        try:
            if row.is_new or key not in added:
                match_label(row)
        except UnknownClassError:
            added[key] = row
        if len(added) > MAX_ADDED_COUNT:
            raise InputError(
                f"{row.context}: over {MAX_ADDED_COUNT} labels are no source class. Check "
                "the columns."
            )
    has_unknown = bool(added.pop(UNKNOWN, None))
    names = sorted(row.label for row in added.values())
    for row in (row for row in added.values() if not row.is_new):
        others = (name for name in (*classes, UNKNOWN, *names) if name != row.label)
        if (
            nearest := next((name for name in others if _is_typo(row.label, name)), None)
        ) or "\udc80" <= max(row.label) <= "\udcff":
            hint = f"Closest match: {nearest!r}." if nearest else "Save the file as CSV UTF-8."
            raise InputError(
                f"{row.context}: {row.label!r} is no source class. {hint} If it is a new class, "
                "give its row the value yes in a CSV column named 'new'."
            )
    return names + [UNKNOWN] * has_unknown


def _is_typo(label: str, name: str) -> bool:
    first, second = normalise_class_name(label), normalise_class_name(name)
    if len(first) == len(second) and (
        sorted(first) == sorted(second) or sum(map(str.__ne__, first, second)) == 1
    ):
        return True
    return SequenceMatcher(None, first[:200], second[:200]).ratio() >= MIN_TYPO_SIMILARITY
