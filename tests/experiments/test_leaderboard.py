from collections import Counter
from pathlib import Path

from experiments.benchmarks import leaderboard
from experiments.benchmarks.digits import write_digits
from experiments.benchmarks.leaderboard_tasks import LeaderboardTask, discover_tasks
from experiments.cli.main import main
from experiments.reporting.tables import format_percentage
from tests.cli import TINY_AUTO, TINY_OPTIONS, read_result, read_usage_error


def test_pool_subsampling_modes():
    task = LeaderboardTask({}, {Path(f"{name}{i}"): name for name in "abcdef" for i in range(100)})

    def count_classes(mode, seed=0):
        return Counter(task.subsample_pool(mode, seed).pool.values())

    assert sorted(count_classes("20:1 imbalance").values()) == [5, 9, 17, 30, 55, 100]
    assert list(count_classes("a third absent").values()) == [100] * 4
    assert count_classes("50 images").total() == 50
    assert count_classes("a third absent", 1) != count_classes("a third absent", 0)


def test_held_out_images_leave_the_pool():
    task = LeaderboardTask({}, {Path(f"{name}{i}"): name for name in "ab" for i in range(20)})
    split = task.hold_out_pool(seed=0)
    assert Counter(split.test.values()) == {"a": 5, "b": 5}
    assert split.pool | split.test == task.pool and len(split.pool) == 30


def test_a_copy_of_a_labelled_image_is_not_tested(tmp_path):
    for name, content in (("given", "x"), ("copy", "x"), ("other", "y")):
        (tmp_path / name).write_text(content)
    task = LeaderboardTask({}, dict.fromkeys(tmp_path.iterdir(), "a"))
    dataset = task.create_symlink_tree(tmp_path / "task", [tmp_path / "given"])
    assert [path.name for path in dataset["test"].glob("*/*")] == ["other"]


def test_directory_with_source_and_target_is_discovered(tmp_path):
    write_digits(tmp_path / "digits")
    (name, task), *others = discover_tasks(tmp_path).items()
    assert (name, len(task.source), len(task.pool), others) == ("digits", 500, 1297, [])
    assert set(task.source.values()) == set(task.pool.values()) == set("0123456789")


def test_table_cells_match_the_run_results(dataset, tmp_path, monkeypatch, capsys):
    for directory_name, split in (("source", "train"), ("target", "pool")):
        (dataset / directory_name).rename(dataset / split)
    (dataset / "manifest.csv").touch()
    monkeypatch.setattr(leaderboard, "TRIAL_COUNT", 1)
    out = tmp_path / "leaderboard"
    command = ["leaderboard", f"--data={tmp_path}", f"--out={out}", *TINY_OPTIONS, *TINY_AUTO]
    command += ["--rounds=1", "--panel.without=duplicates", "--seeds", "0", "--variants"]
    assert main([*command, "default", "label-spreading", "trust", "thinned", "to-label"]) == 0
    _, _, header, _, row = (out / "report/results.md").read_text().splitlines()
    cells = dict(
        zip(*([c.strip() for c in line.split("|")] for line in (header, row)), strict=True)
    )
    result = read_result(out / "data/default/seed0")
    assert cells["default"].startswith(format_percentage([result["test"]["accuracy"]]))
    assert cells["estimated"] == format_percentage([result["estimated_accuracy"]])
    assert float(cells["label-spreading"].split()[0]) > 60
    assert read_result(out / "data/thinned2/seed0")["images"]["pool"] == 50
    assert read_result(out / "data/30-suggested/seed0")["labels"]["given"] == 30
    assert "no variant 'best'" in read_usage_error(main([*command, "best"]), capsys)

    assert main([*command, "round-0", "--tasks", "data-3shot"]) == 0
    assert read_result(out / "data-3shot/round-0/seed0")["labels"]["given"] == 9


def test_few_shot_variants_run_all_seeds_and_baselines_the_first(dataset, tmp_path):
    command = [
        "leaderboard",
        f"--data={tmp_path}",
        f"--out={tmp_path / 'leaderboard'}",
        *TINY_OPTIONS,
    ]
    command += ["--steps=1", "--tasks=data-3shot", "--seeds", "3", "4"]
    assert main([*command, "--variants", "source-only", "round-0"]) == 0
    runs = tmp_path.glob("leaderboard/*/*/*/result.json")
    actual = sorted("/".join(run.parts[-3:-1]) for run in runs)
    assert actual == ["round-0/seed3", "source-only/seed3", "source-only/seed4"]
