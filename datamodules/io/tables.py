"""Read a table by its column names, as people and spreadsheets save it."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.csv_files import open_csv, unescape_row
from datamodules.io.listing import MAX_FILE_COUNT

MAX_CSV_BYTES = 1_000_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_TITLE_ROW_COUNT = 100


def iterate_table(
    file: Path,
    required: Sequence[str],
    allow_empty: bool = False,
    all_rows: bool = False,
    label_name: str = "label",
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield a description and the cells by column of each row that has a label, or of all."""
    if file.stat().st_size > MAX_CSV_BYTES:
        raise InputError(f"{file} exceeds the limit of {MAX_CSV_BYTES:,} bytes. Check the path.")
    try:
        for delimiter in ",;\t|":  # The delimiter is the one under which a header row appears.
            with open_csv(file) as stream:
                lines = iter(lambda: stream.readline(MAX_LINE_LENGTH), "")
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                for row in islice(reader, MAX_TITLE_ROW_COUNT):
                    header = [cell.strip().casefold() for cell in row]
                    if set(required) <= set(header):
                        rows = ((reader.line_num, row) for row in reader)
                        return (
                            yield from _parse_rows(
                                file, header, rows, allow_empty, all_rows, label_name
                            )
                        )
    except csv.Error as error:
        raise InputError(f"{file} cannot be read ({error}). Save it as CSV UTF-8.") from None
    columns = " and ".join(map(repr, required))
    raise InputError(f"{file} has no header row with {columns}. Add one, and save it as CSV UTF-8.")


def _parse_rows(
    file: Path,
    header: list[str],
    rows: Iterator[tuple[int, list[str]]],
    allow_empty: bool,
    all_rows: bool,
    label_name: str,
) -> Iterator[tuple[str, dict[str, str]]]:
    if max(header.count("path"), header.count(label_name)) > 1:
        raise InputError(f"{file} has two columns named 'path' or {label_name!r}. Rename one.")
    label_column, count = header.index(label_name), 0
    for line_number, row in rows:
        if all_rows or (len(row) > label_column and row[label_column].strip()):
            if (count := count + 1) > MAX_FILE_COUNT:
                raise InputError(f"{file} exceeds the limit of {MAX_FILE_COUNT:,} labelled rows.")
            cells = zip(header, unescape_row([cell.strip() for cell in row]), strict=False)
            yield f"Line {line_number} of {file}", dict.fromkeys(header, "") | dict(cells)
    if not (count or allow_empty):
        raise InputError(f"{file} labels no image. Fill in its {label_name} column.")
