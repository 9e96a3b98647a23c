import csv
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from datamodules.errors import InputError
from datamodules.io.csv_files import write_csv
from datamodules.io.label_files import read_pool_labels
from datamodules.io.listing import FileList
from tests.helpers import HYPOTHESIS_SETTINGS

POOL = FileList(Path("pool"), dict.fromkeys(["a/1.png", "é.png", "3.png"], -1))
CLASSES = ["desk lamp", "mug"]


def parse_labels(tmp_path, text, classes=CLASSES):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8", newline="")
    return read_pool_labels(tmp_path / "labels.csv", POOL, classes).labels


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.png,mug\né.png,desk lamp\n",
        "\ufeffLabel;PATH\r\nMug;a\\1.png\r\n;\r\nDesk_Lamp;e\u0301.png\r\n;3.png\r\n",
        "path,label,weight\npool/a/1.png,mug,0.9\npool/é.png,desk lamp,0.8\n",
        'My labels\n\npath, label, note\n./a/1.png, mug \né.png, "desk lamp", x\n3.png\n',
    ],
)
def test_label_csv_dialects(tmp_path, text):
    assert parse_labels(tmp_path, text) == {"a/1.png": 1, "é.png": 0}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a/1.png,mug\n", "no header row"),
        ("path,label\n3.png,\n", "labels no image"),
        ("path,label\n4.png,mug\n", "Line 2 .* '4.png', which is not in"),
        ("path,label\n3.png,mugg\n", "Closest match: 'mug'"),
        ("path,label\n3.png,mug\n3.png,desk lamp\n", "Line 3 .* second, different label"),
    ],
)
def test_invalid_csv_errors_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_labels(tmp_path, text)


@pytest.mark.parametrize(
    ("label", "expected"), [("10", 0), ("010", 0), ("100", 1), ("1.00E+02", 1), ("0,5", 2)]
)
def test_numeric_labels_match_by_value(tmp_path, label, expected):
    assert parse_labels(tmp_path, f"path;label\n3.png;{label}", ["010", "100", "0.50"]) == {
        "3.png": expected
    }


def test_ambiguous_numeric_label_is_rejected(tmp_path):
    with pytest.raises(InputError, match="'1' could be any of"):
        parse_labels(tmp_path, "path,label\n3.png,1", ["01", "1"])
    assert parse_labels(tmp_path, "path,label\n3.png,'1", ["01", "1"]) == {"3.png": 1}


def test_rows_without_a_label_are_not_kept_in_memory(tmp_path):
    (tmp_path / "a.csv").write_text("path,label\n3.png,mug\n" + "day1/frame1.png,\n" * 200_000)
    tracemalloc.start()
    labels = read_pool_labels(tmp_path / "a.csv", POOL, CLASSES).labels
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels == {"3.png": 1} and peak_bytes < (tmp_path / "a.csv").stat().st_size / 4


names = st.text("=+-@'\",;\t\r\n aé", min_size=1).map(str.strip).filter(bool)


@HYPOTHESIS_SETTINGS
@given(names, names)
@example("a;=1+1.png", "b;=1")
@example("a\r=1+1.png", "b")
def test_written_csv_has_no_formula_and_round_trips(tmp_path_factory, name, label):
    file = tmp_path_factory.getbasetemp() / "table.csv"
    write_csv(file, ("path", "label"), [(name, label)])
    for delimiter in ",;\t":
        with file.open(encoding="utf-8-sig", newline="") as stream:
            cells = [cell for row in csv.reader(stream, delimiter=delimiter) for cell in row]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    pool = FileList(Path(), {name: -1})
    assert read_pool_labels(file, pool, ["other", label]).labels == {name: 1}
