"""Label Studio's tasks, with the labelling configuration that they need."""

import json
import os
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from datamodules.errors import InputError
from datamodules.io.added_classes import include_unknown
from datamodules.io.listing import parse_page_name
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.label_sets import LabelSet
from experiments.artifacts.labels import OOD_FLAG, LabelledImage

IMAGE_NAME = "image"
CHOICES_NAME = "choice"


def write_tasks(labels: LabelSet, file: Path) -> str:
    """Return the steps that import the file."""
    config_file = file.with_suffix(".xml")
    if file.suffix.casefold() != ".json":
        raise InputError(f"--out ({file}) must be a file name that ends in .json.")
    for path in (file, config_file):
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Use another name for --out.")
    for image in labels.images:
        if parse_page_name(labels.root, image.path)[1] is not None:
            raise InputError(
                f"Label Studio cannot show {image.path}, a page of a stack. --format directories "
                "writes each page as a file."
            )
    paths = [(labels.root / image.path).absolute() for image in labels.images]
    # Label Studio serves only subdirectories of its document root.
    storage = Path(os.path.commonpath([path.parent for path in paths]))
    tasks = [
        _create_task(image, path.relative_to(storage.parent))
        for image, path in zip(labels.images, paths, strict=True)
    ]
    write_text_atomic(config_file, _format_config(labels.classes))
    write_text_atomic(file, json.dumps(tasks, indent=1) + "\n")
    return (
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={storage.parent}. Give a project the labelling "
        f"interface in {config_file} and the local storage {storage}, and import {file}."
    )


def _create_task(image: LabelledImage, relative_path: Path) -> dict[str, object]:
    """A person's label is an annotation, and the model's a prediction."""
    url = f"/data/local-files/?d={quote(os.fsencode(relative_path.as_posix()))}"
    flag = OOD_FLAG if image.is_flagged else ""
    task: dict[str, object] = {"data": {IMAGE_NAME: url, "flag": flag}}
    names = {"from_name": CHOICES_NAME, "to_name": IMAGE_NAME, "type": "choices"}
    result = [{**names, "value": {"choices": [image.label]}}]
    if image.is_given:
        task["annotations"] = [{"result": result}]
    elif not image.is_flagged:
        prediction = {"model_version": "reshift", "score": image.confidence, "result": result}
        task["predictions"] = [prediction]
    return task


def _format_config(classes: list[str]) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name=IMAGE_NAME, value=f"${IMAGE_NAME}")
    choices = ElementTree.SubElement(view, "Choices", name=CHOICES_NAME, toName=IMAGE_NAME)
    for name in include_unknown(classes):
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
