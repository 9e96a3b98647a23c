"""`export-labels`, and the exports of annotation tools as labels."""

import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

from datamodules.errors import InputError
from datamodules.io.csv_files import write_csv
from datamodules.io.user_dataset import list_user_dataset
from experiments.cli.main import main
from tests.cli import read_usage_error
from tests.helpers import read_csv, save_image

ROWS = [
    ("a/0.png", "../up", 0.9, ""),
    ("b/0.png", "../up", 0.8, ""),
    ("b/ü 1.png", "<cat>", 0.7, ""),
    ("b/2.png", "<cat>", 0.1, "stranger"),
]


@pytest.fixture
def predictions(tmp_path):
    for index, row in enumerate(ROWS):
        save_image(tmp_path / "batch" / row[0], np.full((8, 8), index))
    rows = [(f"batch/{path}", *cells) for path, *cells in ROWS]
    write_csv(tmp_path / "batch.csv", ("path", "label", "confidence", "flag"), rows)
    return tmp_path / "batch.csv"


def export_labels(subject, format_name, output_path, *options):
    arguments = f"--format={format_name}", f"--out={output_path}", *options
    return main(["export-labels", str(subject), *arguments])


@pytest.mark.parametrize("options", [[], ["--copy"]])
def test_directories_have_each_unflagged_image_once(predictions, tmp_path, capsys, options):
    originals = {path: path.read_bytes() for path in tmp_path.glob("batch/*/*")}
    assert export_labels(predictions, "directories", tmp_path / "out", *options) == 0
    files = sorted(tmp_path.glob("out/*/*"))
    assert [str(f.relative_to(tmp_path / "out")) for f in files] == [
        "_._up/0-2.png",
        "_._up/0.png",
        "_cat_/ü 1.png",
    ]
    assert {f.read_bytes() for f in files} == {
        originals[tmp_path / "batch" / r[0]] for r in ROWS[:3]
    }
    assert {f.is_symlink() for f in files} == {not options}
    assert read_csv(tmp_path / "out/flagged.csv") == [{"path": f"{tmp_path}/batch/b/2.png"}]
    status = export_labels(predictions, "directories", tmp_path / "batch", *options)
    assert "is not empty" in read_usage_error(status, capsys)
    assert originals == {path: path.read_bytes() for path in tmp_path.glob("batch/*/*")}


def test_a_run_exports_for_fiftyone_and_a_page_becomes_a_file(auto_run, predictions, tmp_path):
    assert export_labels(auto_run[1], "fiftyone", tmp_path / "run") == 0
    entries = json.loads((tmp_path / "run/labels.json").read_text())["labels"]
    assert {file.stem for file in tmp_path.glob("run/data/*")} == entries.keys()
    assert {name: entry and entry["label"] for name, entry in entries.items()} == {
        Path(row["path"]).stem: None if row["flag"] else row["label"]
        for row in read_csv(auto_run[1] / "labels.csv")
    }
    tifffile.imwrite(
        tmp_path / "stack.tif", np.zeros((2, 8, 8), np.uint8), photometric="minisblack"
    )
    predictions.write_text("path,label,confidence,flag\nstack.tif#page=2,cat,0.9,stranger\n")
    assert export_labels(predictions, "fiftyone", tmp_path / "pages") == 0
    assert json.loads((tmp_path / "pages/labels.json").read_text())["labels"] == {
        "stack-page2": None
    }
    assert (tmp_path / "pages/data/stack-page2.png").is_file()


def test_label_studio_tasks_return_as_labels_only_once_annotated(predictions, tmp_path):
    file = tmp_path / "tasks.json"
    assert export_labels(predictions, "label-studio", file) == 0
    tasks = json.loads(file.read_text())
    choices = ElementTree.parse(tmp_path / "tasks.xml").iter("Choice")
    assert [choice.get("value") for choice in choices] == ["../up", "<cat>", "unknown"]
    assert ["predictions" in task for task in tasks] == [True, True, False, True]
    (tmp_path / "source.csv").write_text("path,label\nbatch/a/0.png,../up\nbatch/b/2.png,<cat>\n")
    inputs = [tmp_path / "source.csv"], tmp_path / "batch", file
    with pytest.raises(InputError, match="no image with a person's choice"):
        list_user_dataset(*inputs)
    for task in tasks[1::2]:
        task["annotations"] = task["predictions"]
    file.write_text(json.dumps(tasks))
    assert list_user_dataset(*inputs).given.labels == {"b/0.png": 0, "b/ü 1.png": 1}


def create_task(url, *labels, was_cancelled=False):
    annotations = [
        {"was_cancelled": was_cancelled, "result": [{"value": {"choices": [label]}}]}
        for label in labels
    ]
    return {"data": {"image": url}, "annotations": annotations}


UPLOAD_URL = "/data/upload/3/1a2b3c4d-my_photo_1.png"
CVAT_XML = """<annotations><version>1.1</version>
<image id="0" name="my photo (1).png"><tag label="red" source="manual"/></image>
<image id="1" name="target/blue/blue0.png"><tag label="blue" source="manual"/></image>
<image id="2" name="red1.png"><tag label="blue" source="auto"/></image>
<image id="3" name="red2.png"/></annotations>"""
EXPORTS = {
    "full.json": json.dumps(
        [
            create_task(UPLOAD_URL, "red", "red"),
            create_task("s3://bucket/target/blue/blue0.png", "blue"),
            create_task("red1.png", "blue", was_cancelled=True),
        ]
    ),
    "min.json": json.dumps(
        [
            {"image": UPLOAD_URL, "choice": "red", "annotation_id": 1},
            {
                "image": "/data/local-files/?d=blue%2Fblue0.png",
                "choice": "blue",
                "annotation_id": 2,
            },
            {"image": "red1.png"},
        ]
    ),
    "export.csv": f"annotation_id,choice,image\n1,red,{UPLOAD_URL}\n2,blue,blue0.png\n,,red1.png\n",
    "resaved.csv": f"Annotation_ID;choice;image\n1;red;{UPLOAD_URL}\n \n2;blue;blue0.png\n",
    "annotations.xml": CVAT_XML,
    "task.zip": CVAT_XML,
}


@pytest.mark.parametrize("name", EXPORTS)
def test_annotation_exports_are_labels(dataset, name):
    (dataset / "target/red/red0.png").rename(dataset / "target/red/my photo (1).png")
    (file := dataset / name).write_text(EXPORTS[name])
    if file.suffix == ".zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("annotations.xml", CVAT_XML)
    index = list_user_dataset([dataset / "source"], dataset / "target", file)
    assert index.given.labels == {"red/my photo (1).png": 2, "blue/blue0.png": 0}
    source_file = shutil.copy(file, dataset / "target")
    source = list_user_dataset([Path(source_file)], dataset / "test").source
    assert source.labels[f"{dataset}/target/red/my photo (1).png"] == 1


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ([create_task("red0.png", "red")], "could be"),
        ([create_task("other/red1.png", "red")], "is not in"),
        ([create_task("red1.png", "red", "blue")], "second, different label"),
        ({"images": []}, "no classification export"),
    ],
)
def test_ambiguous_exports_are_refused(dataset, contents, cause):
    shutil.copy(dataset / "target/red/red0.png", dataset / "target/blue")
    (dataset / "export.json").write_text(json.dumps(contents))
    with pytest.raises(InputError, match=cause):
        list_user_dataset([dataset / "source"], dataset / "target", dataset / "export.json")
