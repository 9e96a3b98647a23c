"""`reshift cache`: show and prune the cache."""

import shutil
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from rich.filesize import decimal

from datamodules.io.storage import get_cache_directory
from experiments.console import create_console

# These hold copies of the user's images. The other sections are only reported.
PRUNED_SECTIONS = {
    "images": "decoded images",
    "features": "features",
    "unpacked": "extracted archives",
}
KEPT_SECTIONS = {
    "lists": "split lists",
    "bpy-4.5": "Blender",
    "outputs": "digests of prediction files",
    "weights": "digests of downloaded weights",
    "timings": "the speed of each precision",
    "libraries": "caches of matplotlib, torch and wandb",
}


def show_cache() -> None:
    root, console = get_cache_directory(), create_console()
    console.print(f"The cache is {root}")
    for section, description in (PRUNED_SECTIONS | KEPT_SECTIONS).items():
        console.print(f"{decimal(_measure_size(root / section)):>10}  {section:<9} {description}")


def prune_cache(min_age_days: float) -> None:
    """An entry is the files that share a stem, and its age is the time since its last use."""
    entries: dict[Path, list[Path]] = defaultdict(list)
    for section in (get_cache_directory() / name for name in PRUNED_SECTIONS):
        for path in (*section.glob("*"), *section.glob("host-*/*")):
            if not path.name.startswith(("host-", ".")) and path.suffix != ".lock":
                entries[path.with_suffix("")].append(path)
    byte_count, cutoff = 0, time.time() - min_age_days * 24 * 3600
    for stem, paths in entries.items():
        if max(path.lstat().st_mtime for path in paths) <= cutoff:
            with suppress(Timeout), FileLock(stem.with_suffix(".lock"), timeout=0):  # Else in use.
                for path in paths:
                    byte_count += _measure_size(path)
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
    create_console().print(f"Removed {decimal(byte_count)}.")


def _measure_size(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if file.is_file())
