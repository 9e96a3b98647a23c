import json
import shutil

import pytest

from experiments.artifacts.answers import AnswerFile
from experiments.cli.main import main
from tests.cli import read_usage_error
from tests.helpers import read_csv


@pytest.fixture
def run(auto_run, tmp_path):
    return shutil.copytree(auto_run[1], tmp_path / "run")


def fill_sample(run, delimiter=","):
    paths = [row["path"] for row in read_csv(run / "audit.csv")]
    lines = (f"{path}{delimiter}{path.split('/')[0].upper()}\r\n" for path in paths)
    (run / "audit.csv").write_text(f"Path{delimiter}Label\r\n" + "".join(lines), "utf-8-sig")
    return paths


def run_audit(run, *options):
    assert main(["audit", str(run), *options]) == 0
    return json.loads((run / "audit.json").read_text()) if (run / "audit.json").exists() else None


def test_draw_fill_evaluate_and_enlarge(run, capsys):
    assert run_audit(run, "--size=12") is None
    assert {row["label"] for row in read_csv(run / "audit.csv")} == {""}
    first_sample = fill_sample(run, ";")
    result = run_audit(run)
    assert (result["sample_count"], result["certified_count"], result["status"]) == (
        12,
        0,
        "running",
    )
    size = 12 + result["additional_sample_count"]
    assert read_csv(run / "certified.csv") == [] and f"--size {size}" in capsys.readouterr().out
    run_audit(run, f"--size={size}")
    assert [bool(row["label"]) for row in read_csv(run / "audit.csv")][:13] == [True] * 12 + [False]
    assert (run_audit(run)["sample_count"], run_audit(run)["accuracy"]) == (12, 1)
    assert fill_sample(run)[:12] == first_sample
    result, rows = run_audit(run), read_csv(run / "certified.csv")
    assert result["certified_count"] == len(rows) >= 54 and result["status"] == "done"
    assert all(row["path"].startswith(row["label"]) for row in rows)
    low, high = result["class_counts"]["red"]["interval"]
    assert low <= 20 <= high and result["class_metrics"]["red"]["recall_interval"][1] == 1
    assert f"at least 95% of the {len(rows)} labels" in (run / "report.html").read_text()


def test_an_earlier_certificate_is_kept(run):
    run_audit(run, "--size=20", "--min-precision=0.7")
    fill_sample(run)
    assert run_audit(run)["certified_count"] >= 54
    rows = read_csv(run / "certified.csv")
    run_audit(run, "--size=30")
    assert run_audit(run)["pending_count"] == 10 and read_csv(run / "certified.csv") == rows
    assert run_audit(run, "--min-precision=0.99")["certified_count"] == 0
    assert read_csv(run / "certificates/all-70.csv") == rows


def test_a_class_is_certified_from_its_own_images(run, capsys):
    run_audit(run, "--class=RED", "--min-precision=0.8")
    assert {path.split("/")[0] for path in fill_sample(run)} == {"red"}
    result = run_audit(run)
    assert "recall is unknown" in capsys.readouterr().out
    assert result["class_metrics"]["red"]["precision_interval"] == [1, 1]
    assert [row["label"] for row in read_csv(run / "certified.csv")] == ["red"] * 20
    run_audit(run, "--size=30")
    assert run_audit(run)["skipped_count"] == 0  # The answers for red are no uniform sample.


def test_a_class_without_recall_is_named_beside_a_good_total(run, capsys):
    text = (run / "labels.csv").read_text()
    lines = [line for line in text.splitlines() if not line.startswith("red") or "red0." in line]
    (run / "labels.csv").write_text("\n".join(lines).replace(",red,", ",blue,"))
    run_audit(run, "--size=41")
    fill_sample(run)
    result = run_audit(run)
    assert result["accuracy"] > 0.97 and result["class_metrics"]["red"]["recall_interval"] == [0, 0]
    assert "missed 1 of the 1 sampled images of 'red'" in capsys.readouterr().out


def test_rows_that_a_kill_left_out_are_written_next_time(run, monkeypatch):
    run_audit(run, "--size=5")
    fill_sample(run)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(AnswerFile, "write", lambda *_: 1 / 0)
        main(["audit", str(run), "--size=9"])
    run_audit(run)
    assert [bool(row["label"]) for row in read_csv(run / "audit.csv")] == [True] * 5 + [False] * 4


def test_moved_images_are_followed_and_replaced_ones_are_refused(run, auto_run, tmp_path, capsys):
    target = shutil.copytree(auto_run[0] / "target", tmp_path / "moved")
    status = main(["audit", str(run), f"--target={target / 'red'}"])
    assert "none of the run's images" in read_usage_error(status, capsys)
    run_audit(run, f"--target={target}")
    shutil.copy(target / "red/red0.png", target / "blue/blue7.png")
    assert "blue/blue7.png" in read_usage_error(main(["audit", str(run)]), capsys)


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
    for option in ("--min-precision=95", "--min-precision=0.1"):
        assert "fraction" in read_usage_error(main(["audit", str(run), option]), capsys)
    sample = fill_sample(run)
    other = next(row["path"] for row in read_csv(run / "labels.csv") if row["path"] not in sample)
    (run / "audit.csv").write_text(f"path,label\n{sample[0]},?\n")
    assert "Leave the label empty" in read_usage_error(main(["audit", str(run)]), capsys)
    (run / "audit.csv").write_text(f"path,label\n{sample[-1]},red\n")
    assert main(["audit", str(run)]) == 0
    assert json.loads((run / "audit.json").read_text())["skipped_count"] == 9
    (run / "audit.csv").write_text(f"path,label\n{other},red\n")
    assert "not in the random sample" in read_usage_error(main(["audit", str(run)]), capsys)
    (run / "labels.csv").write_text((run / "labels.csv").read_text().replace(",red,", ",blue,", 1))
    assert "have changed" in read_usage_error(main(["audit", str(run)]), capsys)
