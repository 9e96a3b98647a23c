"""The applied tasks are prepared from stand-ins with their data sets' layouts."""

import numpy as np
import pytest
from PIL import Image

from datamodules.errors import InputError
from experiments.benchmarks.applied import load_tasks, write_task


def write_image(path, value, size=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (size, size), value).save(path, "PNG")


def read_values(directory):
    return {
        child.name: sorted(int(np.asarray(Image.open(p)).max()) for p in child.iterdir())
        for child in directory.iterdir()
    }


def test_solar_cells_are_split_by_material_without_doubtful_cells(tmp_path):
    rows = ["1.0 mono", "0.0 mono", "1.0 poly", "0.0 poly", "0.3333333333333333 poly"]
    for index in range(len(rows)):
        write_image(tmp_path / f"ELPV/data/images/{index}.png", index, size=300)
    text = "".join(f"images/{index}.png  {row}\n" for index, row in enumerate(rows))
    (tmp_path / "ELPV/data/labels.csv").write_text(text)
    write_task(load_tasks()["solar"], tmp_path, tmp_path / "out")
    for split, defective, functional in ("source", 0, 1), ("target", 2, 3):
        expected = {"defective solar cell": [defective], "functional solar cell": [functional]}
        assert read_values(tmp_path / "out" / split) == expected
    assert {Image.open(path).size for path in tmp_path.glob("out/*/*/*")} == {(224, 224)}


def test_a_balanced_source_has_equal_classes_and_the_target_keeps_its_own(tmp_path):
    task = load_tasks()["blood"]
    task.source.count = 8
    for count, name in enumerate(task.classes, start=2):
        for index in range(count):
            write_image(tmp_path / f"PBC/{name}/{index}.jpg", count)
    labels = [1, 1, 2, 3, 4, 5]
    for number, label in enumerate(labels, start=1):
        write_image(tmp_path / f"segmentation_WBC/Dataset 1/{number:03}.bmp", label)
    text = "image ID,class label\n" + "".join(f"{n},{k}\n" for n, k in enumerate(labels, start=1))
    (tmp_path / "segmentation_WBC/Class Labels of Dataset 1.csv").write_text(text)
    write_task(task, tmp_path, tmp_path / "out")
    assert list(map(len, read_values(tmp_path / "out/source").values())) == [2] * 4
    expected = {"neutrophil": [1, 1], "lymphocyte": [2], "monocyte": [3], "eosinophil": [4]}
    assert read_values(tmp_path / "out/target") == expected


def test_defects_are_cropped_around_their_boxes(tmp_path):
    task, pixels = load_tasks()["pcb"], np.zeros((40, 200), np.uint8)
    lines, objects = "", ""
    for index, (source_key, target_key) in enumerate(task.classes.values()):
        left = 15 + 40 * index
        pixels[15:25, left : left + 10] = index + 1
        lines += f"{left} 15 {left + 10} 25 {source_key}\n"
        box = f"<xmin>{left}</xmin><ymin>15</ymin><xmax>{left + 10}</xmax><ymax>25</ymax>"
        objects += f"<object><name>{target_key}</name><bndbox>{box}</bndbox></object>"
    for image, annotation, text in (
        ("DeepPCB/group1/1/10_test.jpg", "DeepPCB/group1/1_not/10.txt", lines),
        ("PCB-DATASET/images/A/1.jpg", "PCB-DATASET/Annotations/A/1.xml", f"<a>{objects}</a>"),
    ):
        for name in image, annotation:
            (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / image, "PNG")
        (tmp_path / annotation).write_text(text)
    write_task(task, tmp_path, tmp_path / "out")
    expected = {name: [index + 1] for index, name in enumerate(task.classes)}
    assert read_values(tmp_path / "out/source") == read_values(tmp_path / "out/target") == expected


def test_a_missing_class_is_named_and_nothing_is_written(tmp_path):
    for key, _ in load_tasks()["steel"].classes.values():
        write_image(tmp_path / f"NEU-DET/IMAGES/{key}_1.jpg", 0)
    with pytest.raises(InputError, match=r"X-SDD.*slag inclusion"):
        write_task(load_tasks()["steel"], tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
