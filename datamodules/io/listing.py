"""File listing and class name matching. No file is opened here."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datamodules.errors import InputError

UNLABELLED = -1
UNKNOWN = "unknown"  # The label of an image that belongs to no class.
PAGE_SUFFIX = re.compile(r"#page=([1-9]\d{0,8})\Z")  # Names one page of a stack, from 1.
MAX_FILE_COUNT = 1_000_000  # In one directory tree.
IGNORED_FILE_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


class UnknownClassError(InputError):
    pass


class FileList(NamedTuple):
    root: Path
    labels: dict[str, int]  # By path relative to the root.


NO_FILES = FileList(Path(), {})


class DatasetIndex(NamedTuple):
    classes: list[str]
    source: FileList
    pool: FileList  # Its labels, where a data set has them, are for evaluation only.
    given: FileList = NO_FILES
    validation: FileList = NO_FILES
    test: FileList = NO_FILES
    is_user_data: bool = False  # A published data set is used as it is.
    descriptions: dict[str, str] = {}  # By class. These classes need no source image.
    added_class_count: int = 0  # The last classes, which only the target labels have.


def format_page_name(file_name: str, page_index: int, page_count: int) -> str:
    return f"{file_name}#page={page_index + 1}" if page_count > 1 else file_name


def parse_page_name(root: Path, name: str) -> tuple[str, int | None]:
    """Return the file name and the page index, which is None for a whole file."""
    match = PAGE_SUFFIX.search(name)
    if match is None or os.path.lexists(root / name):
        return name, None
    return name[: match.start()], int(match[1]) - 1


def require_directory(directory: Path, option: str) -> None:
    if not directory.is_dir():
        problem = "is not a directory" if directory.exists() else "does not exist"
        raise InputError(f"{option} ({directory}) {problem}. Check the path.")


def list_visible_entries(directory: Path) -> list[Path]:
    entries = (entry for entry in directory.iterdir() if not entry.name.startswith("."))
    return sorted(entry for entry in entries if entry.name.casefold() not in IGNORED_FILE_NAMES)


def list_subdirectories(directory: Path) -> list[Path]:
    entries = filter(Path.is_dir, list_visible_entries(directory))
    return [entry for entry in entries if not _is_ancestor(entry, [directory.resolve()])]


def list_files_recursively(directory: Path, parent: Path | None = None) -> list[str]:
    """Return relative paths at any depth. Symbolic links are followed, except to an ancestor."""
    visited = [parent.resolve()] if parent else []
    names = list(islice(_walk_directory(directory, visited), MAX_FILE_COUNT + 1))
    if len(names) > MAX_FILE_COUNT:
        raise InputError(f"{directory} exceeds the limit of {MAX_FILE_COUNT:,} files. Split it.")
    return names


def _is_ancestor(entry: Path, visited: list[Path]) -> bool:
    return entry.is_symlink() and any(path.is_relative_to(entry.resolve()) for path in visited)


def _walk_directory(directory: Path, visited: list[Path]) -> Iterator[str]:
    visited = [*visited, directory.resolve()]
    for entry in list_visible_entries(directory):
        if entry.is_dir():
            if not _is_ancestor(entry, visited):
                yield from (f"{entry.name}/{name}" for name in _walk_directory(entry, visited))
        elif entry.is_file() or not entry.exists():  # A broken link is reported when opened.
            yield entry.name


def get_class_index(name: str, classes: Sequence[str], error_context: str) -> int:
    """Match `name` to a class, ignoring case, spacing and Unicode normalisation form."""
    if name in classes:
        return classes.index(name)
    key = normalise_class_name(name)
    matches = [index for index, other in enumerate(classes) if normalise_class_name(other) == key]
    if len(matches) == 1:
        return matches[0]
    nearest = difflib.get_close_matches(name, classes, n=1, cutoff=0)[0]
    raise UnknownClassError(
        f"{error_context}: {name!r} is no source class. Closest match: {nearest!r}."
    )


def normalise_class_name(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
