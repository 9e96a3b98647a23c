"""Carry pretrained weights to a machine without a network, as one ZIP file."""

import re
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub

from datamodules.errors import InputError
from datamodules.io.storage import open_atomic, write_text_atomic
from experiments.config.backbones import DEFAULT_BACKBONES, parse_backbones
from experiments.config.methods import METHODS
from experiments.config.schema import RunConfig
from experiments.models.hub import fetch_text_files, fetch_weights

COMMENT = b"reshift weights, format 1"
# A repository, a commit and a file, as in the hub's cache. No component can be "..".
MEMBER_PATTERN = re.compile(r"(models--[\w.-]+)/snapshots/([0-9a-f]{40})/\w[\w.-]*", re.ASCII)
COPY_BUFFER_BYTES = 2**22


def list_bundled_backbones(extra: Sequence[str] = ()) -> list[str]:
    """Those of every method and preset."""
    texts: list[str | None] = [DEFAULT_BACKBONES, RunConfig().fine_tune_backbone, *extra]
    for spec in METHODS.values():
        texts += [values.get("backbone") for values in (spec.defaults, *spec.presets.values())]
    specs = (spec for text in filter(None, texts) for spec in parse_backbones(text, 224))
    return list(dict.fromkeys(spec.name for spec in specs))


def export_bundle(file: Path, names: Sequence[str]) -> None:
    if file.exists() and not _is_bundle(file):
        raise InputError(f"--export ({file}) exists, and is no earlier bundle. Use another name.")
    members, root = {}, Path(hub.constants.HF_HUB_CACHE)
    for name in names:
        for path in (fetch_weights(name, None), *fetch_text_files(name, None)):
            if not path.is_relative_to(root):
                raise InputError(
                    f"{name} is not on the hub. Copy {path}, and pass it as --weights."
                )
            members[path.relative_to(root).as_posix()] = path
    with (
        open_atomic(file) as stream,
        zipfile.ZipFile(stream, "w", strict_timestamps=False) as archive,
    ):
        archive.comment = COMMENT
        for member, path in members.items():
            archive.write(path, member)


def import_bundle(file: Path) -> int:
    """Return the file count. ZIP's checksum is verified before each file is renamed into place."""
    if not _is_bundle(file):
        raise InputError(f"--import ({file}) is not a complete file from `reshift cache --export`.")
    root = Path(hub.constants.HF_HUB_CACHE)
    with zipfile.ZipFile(file) as archive:
        matches = list(map(MEMBER_PATTERN.fullmatch, archive.namelist()))
        if not all(matches):
            raise InputError(f"--import ({file}) has a file that is no model's. Export it again.")
        for match in filter(None, matches):
            try:
                with archive.open(match[0]) as source, open_atomic(root / match[0]) as destination:
                    shutil.copyfileobj(source, destination, COPY_BUFFER_BYTES)
            except zipfile.BadZipFile:
                raise InputError(f"--import ({file}) is corrupt. Copy it again.") from None
            if not (reference := root / match[1] / "refs/main").exists():
                write_text_atomic(reference, match[2])
    return len(matches)


def _is_bundle(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return archive.comment == COMMENT
    return False
