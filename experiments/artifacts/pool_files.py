"""digests.json, which shows whether a pool's files are still those that the run labelled."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.errors import InputError
from datamodules.io.decoding import derive_page_digest
from datamodules.io.listing import parse_page_name
from datamodules.io.storage import hash_file, write_text_atomic
from datamodules.splits import hash_split
from experiments.artifacts.run_directory import RunDirectory

CHUNK_SIZE = 64
MAX_LISTED_COUNT = 3


def write_digests(run: RunDirectory, digests: Mapping[str, bytes]) -> None:
    contents = {"format": 1, "digests": {name: value.hex() for name, value in digests.items()}}
    write_text_atomic(run.digests_file, json.dumps(contents))


def read_digests(run: RunDirectory) -> dict[str, str]:
    return run.read_json(run.digests_file)["digests"] if run.digests_file.exists() else {}


class PoolFiles:
    """`names` are all of the run's pool images. A missing file is no error: it misleads nobody."""

    def __init__(self, run: RunDirectory, root: Path, names: Sequence[str]) -> None:
        self.run, self.root, self.names = run, root, names
        if not run.digests_file.exists():
            self._recover_digests()
        self._digests = read_digests(run)

    def validate_images(self, names: Iterable[str]) -> int:
        """Raise if one of `names` has other contents than in the run. Return how many exist."""
        digests = compute_digests(self.root, list(names))
        changed = [n for n, d in digests.items() if self._digests.get(n, d.hex()) != d.hex()]
        if changed:
            self._raise_changed(f"{len(changed):,}, such as {changed[:MAX_LISTED_COUNT]}")
        return len(digests)

    def _recover_digests(self) -> None:
        """An earlier release stored only the fingerprint of the whole pool."""
        digests = compute_digests(self.root, self.names)
        if len(digests) < len(self.names):
            return
        names = sorted(digests, key=lambda name: (digests[name], PurePosixPath(name)))
        if hash_split([digests[n] for n in names], names) != self.run.read_fingerprints()["pool"]:
            self._raise_changed("at least one")
        with suppress(OSError):  # The run may be read-only.
            write_digests(self.run, digests)

    def _raise_changed(self, detail: str) -> None:
        raise InputError(
            f"Images in {self.root} have changed since {self.run.path} labelled them: {detail}. "
            "Restore them, or adapt again with a new --out."
        )


def compute_digests(root: Path, names: Sequence[str]) -> dict[str, bytes]:
    """A file that cannot be read is left out."""
    hash_once = lru_cache(maxsize=CHUNK_SIZE)(hash_file)  # A stack's pages are adjacent.

    def hash_chunk(start: int) -> dict[str, bytes]:
        digests = {}
        for name in names[start : start + CHUNK_SIZE]:
            file_name, page_index = parse_page_name(root, name)
            with suppress(OSError):
                file_digest = bytes.fromhex(hash_once(root / file_name))
                digests[name] = derive_page_digest(file_digest, page_index or 0)
        return digests

    starts = range(0, len(names), CHUNK_SIZE)
    chunks = map_with_prefetch(hash_chunk, starts, get_available_cpu_count())
    return {name: digest for chunk in chunks for name, digest in chunk.items()}
