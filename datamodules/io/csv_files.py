"""Write CSV files that survive a spreadsheet, and read them back."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from datamodules.io.storage import open_atomic

# Spreadsheets evaluate a cell that starts with a formula character, unless an apostrophe precedes
# it. Under another delimiter than ours, a cell can also start after a semicolon, tab or newline.
FORMULA, INNER_START = r"(?=['\"]*[=+\-@\t\r])", r"(?:\A|(?<=[;\t\r\n]))"
ESCAPE_FIRST, ESCAPE = re.compile(rf"\A{FORMULA}"), re.compile(INNER_START + FORMULA)
UNESCAPE_FIRST, UNESCAPE = re.compile(rf"\A'{FORMULA}"), re.compile(f"{INNER_START}'{FORMULA}")
OTHER_DELIMITERS = re.compile(r"[;\t\r|]")


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Non-ASCII text gets a byte order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    minimal = csv.writer(text, lineterminator="\n")
    quoted = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in chain([header], rows):
        # Quotes protect the first cell under every delimiter, so it needs no inner escapes.
        cells = [
            (ESCAPE if i else ESCAPE_FIRST).sub("'", c) if isinstance(c, str) else str(c)
            for i, c in enumerate(row)
        ]
        (quoted if any(map(OTHER_DELIMITERS.search, cells)) else minimal).writerow(cells)
    contents = text.getvalue()
    return contents.encode("utf-8" if contents.isascii() else "utf-8-sig", "surrogateescape")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with open_atomic(path) as file:
        file.write(format_csv(header, rows))


def open_csv(path: Path) -> io.TextIOWrapper:
    return path.open(encoding="utf-8-sig", errors="surrogateescape", newline="")


def read_csv(path: Path) -> list[dict[str, str]]:
    """Read a file written by `write_csv`."""
    with open_csv(path) as file:
        header, *rows = list(csv.reader(file)) or [[]]
    return [dict(zip(header, unescape_row(row), strict=False)) for row in rows if row]


def unescape_row(row: Sequence[str]) -> list[str]:
    return [
        (UNESCAPE if i else UNESCAPE_FIRST).sub("", c) if "'" in c else c for i, c in enumerate(row)
    ]
