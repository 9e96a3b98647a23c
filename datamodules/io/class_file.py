"""Read a CSV of class labels and their descriptions."""

from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.label_files import LabelRow, is_marked_new
from datamodules.io.listing import normalise_class_name
from datamodules.io.tables import iterate_table


def read_class_descriptions(file: Path) -> dict[LabelRow, str]:
    """Return each row's description, which is empty if it has none."""
    descriptions, spellings = {}, set()
    for context, cells in iterate_table(file, ["label"]):
        if (key := normalise_class_name(cells["label"])) in spellings:
            raise InputError(f"{context} repeats the class {cells['label']!r}. Keep one row.")
        spellings.add(key)
        row = LabelRow(context, path="", label=cells["label"], is_new=is_marked_new(cells))
        descriptions[row] = cells.get("description", "")
    return descriptions


def read_class_renames(file: Path) -> dict[str, str]:
    """Return the new name of each source class in the file. An empty one removes the class."""
    rows = iterate_table(file, ["label", "new_label"], allow_empty=True)
    return {cells["label"]: cells["new_label"] for _, cells in rows}
