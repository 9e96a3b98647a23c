"""Read the classification exports of Label Studio and CVAT. Predictions in them are ignored."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

from datamodules.errors import InputError
from datamodules.io.csv_files import open_csv
from datamodules.io.tables import iterate_table

MAX_EXPORT_BYTES = 500_000_000
EXPORT_SUFFIXES = (".json", ".xml", ".zip")
CVAT_MEMBER = "annotations.xml"
UPLOAD_PREFIX = re.compile(r"\A/?data/upload/\d+/[0-9a-f]{8}-")  # Label Studio adds it.
ANNOTATION_COLUMN = "annotation_id"  # Of Label Studio's CSV and JSON-MIN exports.
MAX_HEADER_LENGTH = 100_000


class Annotation(NamedTuple):
    path: str  # As the tool knows it, so only its last components need match ours.
    labels: list[str]


def is_annotation_export(file: Path) -> bool:
    if file.suffix.casefold() in EXPORT_SUFFIXES:
        return True
    with open_csv(file) as stream:
        columns = re.findall(r"\w+", stream.readline(MAX_HEADER_LENGTH).casefold())
    return ANNOTATION_COLUMN in columns and "path" not in columns


def read_annotation_export(file: Path) -> list[Annotation]:
    _check_size(file, file.stat().st_size)
    suffix = file.suffix.casefold()
    try:
        if suffix == ".json":
            return list(map(_read_task, json.loads(file.read_bytes())))
        if suffix == ".xml":
            return list(_read_cvat_images(file.read_bytes()))
        if suffix == ".zip":
            with zipfile.ZipFile(file) as archive:
                _check_size(file, archive.getinfo(CVAT_MEMBER).file_size)
                return list(_read_cvat_images(archive.read(CVAT_MEMBER)))
        columns = ANNOTATION_COLUMN, "image", "choice"
        rows = iterate_table(file, columns, allow_empty=True, label_name="choice")
        return [_read_task(cells) for _, cells in rows]
    except InputError:
        raise
    except Exception as error:  # Four parsers, and any JSON value in place of the expected one.
        raise InputError(
            f"{file} is no classification export of Label Studio (JSON, JSON-MIN or CSV) or of "
            f"CVAT (CVAT for images): {type(error).__name__}: {error}."
        ) from None


def _check_size(file: Path, byte_count: int) -> None:
    if byte_count > MAX_EXPORT_BYTES:
        raise InputError(f"{file} exceeds the limit of {MAX_EXPORT_BYTES:,} bytes. Check the path.")


def _read_cvat_images(contents: bytes) -> Iterator[Annotation]:
    for image in ElementTree.fromstring(contents).iter("image"):
        tags = (tag for tag in image.iter("tag") if tag.get("source") != "auto")
        yield Annotation(image.attrib["name"], [tag.attrib["label"] for tag in tags])


def _read_task(task: dict[str, Any]) -> Annotation:
    """The flat formats name their columns as the default classification template does."""
    if "data" not in task:
        choice = task["choice"] if task.get(ANNOTATION_COLUMN) and "choice" in task else ""
        if isinstance(choice, str) and choice.startswith('{"choices"'):
            choice = json.loads(choice)
        labels = choice["choices"] if isinstance(choice, dict) else [str(choice)]
        return Annotation(_parse_image_url(task["image"]), list(filter(None, labels)))
    data = task["data"]
    labels = [
        label
        for annotation in task.get("annotations", ())
        if not annotation.get("was_cancelled")
        for result in annotation["result"]
        for label in result["value"].get("choices", ())
    ]
    return Annotation(_parse_image_url(data.get("image") or next(iter(data.values()))), labels)


def _parse_image_url(text: str) -> str:
    url = urlsplit(text)
    if local_paths := parse_qs(url.query, errors="surrogateescape").get("d"):
        return local_paths[0]
    if url.scheme in ("http", "https") or UPLOAD_PREFIX.match(text):
        return UPLOAD_PREFIX.sub("", unquote(url.path))
    return text
