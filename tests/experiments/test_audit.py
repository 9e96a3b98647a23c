import json
import shutil

import numpy as np
import pytest
from scipy.stats import binomtest

from experiments.audit import statistics
from experiments.cli.main import main
from tests.cli import read_usage_error
from tests.helpers import read_csv


@pytest.mark.parametrize("successes", [0, 1, 37, 100])
def test_interval_for_a_huge_pool_is_clopper_pearson(successes):
    actual = np.divide(statistics.compute_interval(successes, successes, 100, 10**6, 0.05), 10**6)
    assert actual == pytest.approx(binomtest(successes, 100).proportion_ci(0.95), abs=2e-5)


def test_a_complete_sample_leaves_no_uncertainty():
    assert statistics.compute_interval(7, 7, 20, 20, 0.05) == (7, 7)
    assert statistics.compute_interval(7, 9, 20, 20, 0.05) == (7, 9)


@pytest.mark.parametrize(("count", "precision"), [(29, 0.9), (59, 0.95), (299, 0.99)])
def test_sample_sizes_that_certify_without_errors(count, precision):
    values = [statistics.compute_p_value(0, n, 10**9, precision) for n in (count, count - 1)]
    assert values[0] <= 0.05 < values[1]


def test_guarantee_holds_for_a_user_who_enlarges_the_sample_until_it_passes():
    """Every confident set is just below the precision, so any certificate is false."""
    rng, is_error, failure_count = np.random.default_rng(0), np.arange(3000) % 5 == 0, 0
    for _ in range(150):
        order = rng.permutation(3000)
        samples = enumerate(order[:size] for size in (30, 60, 90, 120, 150))
        failure_count += any(
            statistics.count_certified_labels(
                statistics.RankedSample(s, is_error[s], 3000, 3000),
                0.801,
                statistics.spend_alpha(0.7, i),
            )
            for i, s in samples
        )
    assert 0 < failure_count <= 0.3 * 150
    assert sum(statistics.spend_alpha(0.95, index) for index in range(1000)) <= 0.05


@pytest.mark.parametrize(("true_count", "missed", "extra"), [(3, 3, 0), (30, 5, 10), (200, 20, 3)])
def test_count_intervals_cover_the_truth(true_count, missed, extra):
    rng, indices = np.random.default_rng(0), np.arange(600)
    is_member, is_predicted = (
        indices < true_count,
        (indices >= missed) & (indices < true_count + extra),
    )
    samples = [rng.choice(600, 100, replace=False) for _ in range(1000)]
    counts = [
        statistics.estimate_class_count(is_predicted, s, is_member[s], is_member[s], 0.1)
        for s in samples
    ]
    assert np.mean([low <= true_count <= high for _, (low, high) in counts]) >= 0.9
    assert np.mean([count.estimate for count in counts]) == pytest.approx(true_count, abs=3)
    assert np.mean([np.ptp(count.interval) for count in counts]) < 60


@pytest.fixture
def run(auto_run, tmp_path):
    return shutil.copytree(auto_run[1], tmp_path / "run")


def fill_sample(run, delimiter=","):
    paths = [row["path"] for row in read_csv(run / "audit.csv")]
    lines = (f"{path}{delimiter}{path.split('/')[0].upper()}\r\n" for path in paths)
    (run / "audit.csv").write_text(f"Path{delimiter}Label\r\n" + "".join(lines), "utf-8-sig")
    return paths


def test_draw_fill_evaluate_and_enlarge(run, capsys):
    def audit(*options):
        assert main(["audit", str(run), *options]) == 0
        return (
            json.loads((run / "audit.json").read_text()) if "--size" not in str(options) else None
        )

    audit("--size=12")
    assert {row["label"] for row in read_csv(run / "audit.csv")} == {""}
    first_sample = fill_sample(run, ";")
    result = audit()
    assert (result["sample_count"], result["certified_count"]) == (12, 0)
    assert read_csv(run / "certified.csv") == [] and "more labels" in capsys.readouterr().out
    audit(f"--size={12 + result['additional_sample_count']}")
    assert [bool(row["label"]) for row in read_csv(run / "audit.csv")][:13] == [True] * 12 + [False]
    assert audit()["certified_count"] == 0  # The empty rows count as errors.
    assert fill_sample(run)[:12] == first_sample
    result, rows = audit(), read_csv(run / "certified.csv")
    assert result["certified_count"] == len(rows) > 30
    assert all(row["path"].startswith(row["label"]) for row in rows)
    assert (
        result["class_counts"]["red"]["interval"][0]
        <= 20
        <= result["class_counts"]["red"]["interval"][1]
    )
    assert f"{len(rows)} labels are certified" in (run / "report.html").read_text()
    assert len(json.loads((run / "audit-plan.json").read_text())["looks"]) == 2


def test_enlarging_the_sample_keeps_the_columns_that_a_user_added(run):
    assert main(["audit", str(run), "--size=2"]) == 0
    first, second = (row["path"] for row in read_csv(run / "audit.csv"))
    (run / "audit.csv").write_text(
        f"Note;path;label\nsure;./{first};red\nblurred, dark;{second};\n\n"
    )
    assert main(["audit", str(run), "--size=3"]) == 0
    rows = [(row["label"], row["note"]) for row in read_csv(run / "audit.csv")]
    assert rows == [("red", "sure"), ("", "blurred, dark"), ("", "")]


def test_changes_that_would_void_the_guarantee_are_refused(run, capsys):
    assert main(["audit", str(run), "--size=10"]) == 0
    assert "cannot shrink" in read_usage_error(main(["audit", str(run), "--size=5"]), capsys)
    assert "fraction" in read_usage_error(main(["audit", str(run), "--min-precision=95"]), capsys)
    sample = fill_sample(run)
    other = next(row["path"] for row in read_csv(run / "labels.csv") if row["path"] not in sample)
    (run / "audit.csv").write_text(f"path,label\n{sample[0]},red\n")
    assert main(["audit", str(run)]) == 0
    assert json.loads((run / "audit.json").read_text())["skipped_count"] == 9
    (run / "audit.csv").write_text(f"path,label\n{other},red\n")
    assert "not in the random sample" in read_usage_error(main(["audit", str(run)]), capsys)
    (run / "labels.csv").write_text((run / "labels.csv").read_text().replace(",red,", ",blue,", 1))
    assert "has changed" in read_usage_error(main(["audit", str(run)]), capsys)
