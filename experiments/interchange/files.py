"""Put a label set's images into a new directory. No original is moved or changed."""

import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count
from pathlib import Path

from datamodules.io.decoding import read_upright_image
from datamodules.io.levels import LevelTable
from datamodules.io.listing import parse_page_name
from datamodules.io.readers import list_pages

UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f<>:"/\\|?*]|\A[. ]|[. ]\Z')
MAX_STEM_BYTES = 200


def create_unique_names(names: Iterable[str]) -> list[str]:
    """Return file names that stay distinct where the file system ignores case."""
    used_keys, results = set(), []
    suffix_counters: dict[str, Iterator[int]] = {}
    for name in names:
        encoded = UNSAFE_CHARACTERS.sub("_", name).encode(errors="replace")
        result = stem = encoded[:MAX_STEM_BYTES].decode(errors="ignore").replace("?", "_")
        while (key := unicodedata.normalize("NFC", result).casefold()) in used_keys:
            result = f"{stem}-{next(suffix_counters.setdefault(stem, count(2)))}"
        used_keys.add(key)
        results.append(result)
    return results


class ImageWriter:
    """`names` are relative to `root`. A page of a stack becomes a PNG file."""

    def __init__(self, root: Path, names: list[str], levels: LevelTable, is_copy: bool) -> None:
        self._levels, self._is_copy = levels, is_copy
        self._list_pages = lru_cache(maxsize=1)(list_pages)  # A stack's pages are adjacent.
        self._sources = {}
        for name in names:
            file_name, page_index = parse_page_name(root, name)
            self._sources[name] = (root / file_name).absolute(), page_index
        stems = (
            file.stem if page_index is None else f"{file.stem}-page{page_index + 1}"
            for file, page_index in self._sources.values()
        )
        self.stems = dict(zip(names, create_unique_names(stems), strict=True))

    def write_image(self, name: str, directory: Path) -> None:
        file, page_index = self._sources[name]
        directory.mkdir(exist_ok=True)
        if page_index is not None:
            image = read_upright_image(self._list_pages(file)[page_index], self._levels)
            image.save(directory / f"{self.stems[name]}.png")
        elif self._is_copy:
            shutil.copy2(file, directory / f"{self.stems[name]}{file.suffix}")
        else:
            (directory / f"{self.stems[name]}{file.suffix}").symlink_to(file)
