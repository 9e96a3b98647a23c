"""Match the path under which another tool knows an image to one of ours."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

UPLOAD_REMOVED = re.compile(r"[^-\w.]")  # Label Studio removes these from an uploaded file's name.


def _split_path(path: str) -> list[str]:
    """Return the components, last first."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").split("/")[::-1]


def _simplify_name(name: str) -> str:
    return UPLOAD_REMOVED.sub("", name.replace(" ", "_"))


class SuffixIndex:
    def __init__(self, paths: Iterable[str]) -> None:
        self._by_suffix: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_simple_name: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            parts = _split_path(path)
            self._by_simple_name[_simplify_name(parts[0])].append(path)
            for length in range(1, len(parts) + 1):
                self._by_suffix[tuple(parts[:length])].append(path)

    def find_matches(self, path: str) -> list[str]:
        """Return the paths that end in `path`, or else the longest one in which `path` ends."""
        parts = _split_path(path)
        for length in range(len(parts), 0, -1):
            matches = self._by_suffix.get(tuple(parts[:length]), [])
            whole_matches = [match for match in matches if len(_split_path(match)) == length]
            if whole_matches or (matches and length == len(parts)):
                return whole_matches if len(parts) > 1 and whole_matches else matches
        return self._by_simple_name.get(parts[0], []) if len(parts) == 1 else []
