import subprocess
import sys

import pytest

from datamodules.errors import InputError
from experiments.speed.__main__ import format_row
from experiments.speed.cases import Row
from experiments.speed.inputs import create_splits
from experiments.speed.measure import Measurement, measure_command


def test_row_has_the_ratio_and_the_fraction_of_peak_flops():
    row = Row("job", Measurement(6, 2), Measurement(2, 1), flops=100)
    assert format_row([row], peak_flops=200) == ["job", "6", "2", "3.0", "2.0", "1.0", "25%"]


def test_repeats_give_the_pair_with_the_lower_median_ratio_and_the_range():
    pairs = [(9, 1), (8, 4), (2, 2), (6, 2)]
    repeats = [
        Row("job", Measurement(baseline, 1), Measurement(actual, 1)) for baseline, actual in pairs
    ]
    assert format_row(repeats, peak_flops=1)[1:4] == ["8", "4", "2.0 (1.0 to 9.0)"]


def test_a_job_that_fails_is_not_timed():
    with pytest.raises(SystemExit, match="the cause"):
        measure_command([sys.executable, "-c", "raise SystemExit('the ' + 'cause')"])


def test_parent_process_imports_no_torch():
    script = "import sys, experiments.speed.__main__; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_splits_are_balanced_and_disjoint(dataset, tmp_path):
    splits = create_splits(dataset / "target", tmp_path / "out", 2, source=4, target=30)
    links = [link for directory in splits.values() for link in directory.glob("*/*")]
    assert len({link.resolve() for link in links}) == 34
    assert all(link.resolve().parent.name == link.parent.name for link in links)
    assert len(list(splits["source"].glob("blue/*"))) == 2
    with pytest.raises(InputError, match="40 of 41"):
        create_splits(dataset / "target", tmp_path / "more", 2, source=41)
