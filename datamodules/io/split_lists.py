"""The standard 1- and 3-shot lists of Saito, Kim, Sclaroff, Darrell and Saenko (2019)."""

from importlib.resources import files
from itertools import chain
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.downloads import Download, download_file, resolve_directory
from datamodules.io.storage import get_cache_directory

COMMIT = "ee04dddc846eec12eff1cbf2b0fa746945c2b173"
URL = f"https://raw.githubusercontent.com/VisionLearningGroup/SSDA_MME/{COMMIT}/data/txt"


def find_split_list(subdirectory: str, name: str, local: Path | None) -> Path:
    """`local` is a directory or archive that holds the lists. Without it they are downloaded."""
    if local is None:
        words = files("datamodules.io").joinpath("split_lists.sha256").read_text().split()
        checksum = words[words.index(f"{subdirectory}/{name}") - 1]
        download = Download(name, f"{URL}/{subdirectory}/{name}", f"sha256:{checksum}")
        return download_file(download, get_cache_directory() / "lists" / subdirectory)
    directory = resolve_directory(local)
    path = next(chain(directory.glob(name), directory.rglob(f"{subdirectory}/{name}")), None)
    if path is None:
        raise InputError(f"{local} does not contain {subdirectory}/{name}. Check --lists.")
    return path


def read_split_list(file: Path) -> dict[str, int]:
    """Map paths relative to the domain directory to label ids, which are not in sorted order."""
    labels = {}
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    for line_number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            path, label = line.strip().rsplit(maxsplit=1)
            labels[path.split("/", 1)[1]] = int(label)
        except (ValueError, IndexError):
            raise InputError(f"{file}:{line_number} is not 'domain/class/image id'.") from None
    return labels
