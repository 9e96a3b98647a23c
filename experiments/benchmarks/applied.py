"""Prepare the applied tasks from their public data sets, as `applied_tasks.yaml` describes them."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import yaml
from PIL import Image, ImageOps
from pydantic import BaseModel, TypeAdapter

from datamodules.errors import InputError
from datamodules.io.storage import open_atomic

CROP_RATIO = 2.0  # A crop's side, relative to the longer side of its defect.


class Sample(NamedTuple):
    path: Path
    box: tuple[int, ...] | None = None  # Left, top, right and bottom.


class Domain(BaseModel):
    pattern: str
    count: int
    reader: str | None = None  # If set, `pattern` matches annotation files instead of images.
    is_balanced: bool = False
    part: tuple[int, int | None] = (0, None)  # A slice of each class's sorted files.
    size: int | None = None


class Task(BaseModel):
    size: int
    source: Domain
    target: Domain
    classes: dict[str, tuple[str, str]]


def _read_elpv(path: Path) -> Iterator[tuple[str, Sample]]:
    for name, probability, material in map(str.split, path.read_text("utf-8").splitlines()):
        yield f"{float(probability)} {material}", Sample(path.parent / name)


def _read_wbc(path: Path) -> Iterator[tuple[str, Sample]]:
    for number, label in np.loadtxt(path, dtype=int, delimiter=",", skiprows=1, ndmin=2):
        yield str(label), Sample(path.parent / "Dataset 1" / f"{number:03}.bmp")


def _read_deeppcb(path: Path) -> Iterator[tuple[str, Sample]]:
    image = path.parents[1] / path.parent.name.removesuffix("_not") / f"{path.stem}_test.jpg"
    for *box, label in np.loadtxt(path, dtype=int, ndmin=2).tolist():
        yield str(label), Sample(image, tuple(box))


def _read_voc(path: Path) -> Iterator[tuple[str, Sample]]:
    image = path.parents[2] / "images" / path.parent.name / f"{path.stem}.jpg"
    for item in ElementTree.parse(path).iter("object"):
        box = (int(item.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax"))
        yield item.findtext("name", ""), Sample(image, tuple(box))


READERS: dict[str, Callable[[Path], Iterator[tuple[str, Sample]]]] = {
    "elpv": _read_elpv,
    "wbc": _read_wbc,
    "deeppcb": _read_deeppcb,
    "voc": _read_voc,
}


def load_tasks() -> dict[str, Task]:
    text = Path(__file__).with_name("applied_tasks.yaml").read_text(encoding="utf-8")
    return TypeAdapter(dict[str, Task]).validate_python(yaml.safe_load(text))


def list_samples(downloads: Path, domain: Domain, key: str) -> list[Sample]:
    pattern = domain.pattern.format(key)
    paths = sorted(downloads.glob(pattern))
    samples = list(map(Sample, paths))
    if domain.reader:
        rows = (row for path in paths for row in READERS[domain.reader](path))
        samples = [sample for label, sample in rows if label == key]
    if not (samples := samples[slice(*domain.part)]):
        raise InputError(f"{downloads / pattern} has no images of the class {key!r}.")
    return samples


def select_samples(
    downloads: Path, domain: Domain, keys: dict[str, str]
) -> list[tuple[str, Sample]]:
    """Return a seeded random sample, with class names. `keys` has each class name's key."""
    rng, selected = np.random.default_rng(0), list[tuple[str, Sample]]()
    class_limit = domain.count // len(keys) if domain.is_balanced else None
    for name, key in keys.items():
        samples = list_samples(downloads, domain, key)
        selected += [(name, samples[i]) for i in rng.permutation(len(samples))[:class_limit]]
    return [selected[index] for index in rng.permutation(len(selected))[: domain.count]]


def write_sample(sample: Sample, size: int, path: Path) -> None:
    with Image.open(sample.path) as original:
        image = ImageOps.exif_transpose(original).convert("RGB")
    if sample.box:
        left, top, right, bottom = sample.box
        x, y = (left + right) / 2, (top + bottom) / 2
        radius = CROP_RATIO * max(right - left, bottom - top) / 2
        image = image.crop((x - radius, y - radius, x + radius, y + radius))
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    with open_atomic(path) as file:
        image.save(file, "PNG")


def write_task(task: Task, downloads: Path, output_directory: Path) -> None:
    """Both domains are listed before any file is written."""
    domains = {"source": task.source, "target": task.target}
    selections = {
        split: select_samples(downloads, domain, {n: k[index] for n, k in task.classes.items()})
        for index, (split, domain) in enumerate(domains.items())
    }
    for split, selection in selections.items():
        for index, (name, sample) in enumerate(selection):
            path = output_directory / split / name / f"{index:04}.png"
            write_sample(sample, domains[split].size or task.size, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments, prepared_count = parser.parse_args(), 0
    for name, task in load_tasks().items():
        try:
            write_task(task, arguments.downloads, arguments.output_directory / name)
        except InputError as error:
            print(f"Skipped {name}: {error}")
        else:
            prepared_count += 1
            print(f"Prepared {arguments.output_directory / name}")
    sys.exit(0 if prepared_count else 2)


if __name__ == "__main__":
    main()
