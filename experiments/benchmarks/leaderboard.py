"""`reshift leaderboard`: the default against baselines, and studies of its reliability."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.io.csv_files import read_csv
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.derived_configs import resolve_student_config
from experiments.artifacts.labels import ACCEPTED, PREDICTED
from experiments.artifacts.result import RunResult
from experiments.artifacts.run_directory import RunDirectory
from experiments.benchmarks import catalogue, leaderboard_tasks
from experiments.benchmarks.label_spreading import evaluate_label_spreading
from experiments.benchmarks.sweep import RunSelection, resolve_variant
from experiments.config.presets import ConfigOverrides
from experiments.console import create_console
from experiments.deploy.export import export_onnx
from experiments.deploy.predict import Predictor
from experiments.reporting.comparison import write_comparison_files
from experiments.reporting.tables import Table, format_percentage
from experiments.runner.launch import launch_run

Cells = dict[str, str]

# Few-shot results vary with the sampled labels. The other variants use only the first seed.
ALL_SEED_VARIANTS = ("default", *catalogue.SSDA_VARIANTS)
DEFAULT_VARIANTS = (
    *(*catalogue.SELF_TRAINING_BASELINES, "peer-review", "label-spreading", "default", "trust"),
)
TRIAL_COUNT, ANNOTATION_BUDGETS = 10, (30, 100)


class TaskRunner(NamedTuple):
    task: leaderboard_tasks.LeaderboardTask
    directory: Path
    options: ConfigOverrides
    seeds: Sequence[int]
    results: dict[Path, RunResult]

    def run_variant(self, name: str, seed: int, data: ConfigOverrides | None = None) -> RunResult:
        path, shots = self.directory / name / f"seed{seed}", self.task.sample_shots(seed)
        if path not in self.results:
            root = self.directory / "data" / f"shots{seed if shots else ''}"
            values: ConfigOverrides = {"group": "leaderboard", "name": name}
            values |= {"report": name == "default"} | self.options
            values |= data or self.task.create_symlink_tree(root, shots)
            variant = name if name in catalogue.VARIANTS else "default"  # Else a study's run.
            config = resolve_variant(catalogue.BENCHMARKS["folders"], variant, values, seed)
            create_console().print(str(path))
            self.results[path] = launch_run(config, path, create_console(True))
        return self.results[path]


def _evaluate_accuracy(name: str, runner: TaskRunner) -> Cells:
    seeds = runner.seeds if name in ALL_SEED_VARIANTS else runner.seeds[:1]
    results = [runner.run_variant(name, seed) for seed in seeds]
    accuracy = format_percentage([result.test.accuracy for result in results if result.test])
    return {name: f"{accuracy} ({mean(result.seconds for result in results):.0f} s)"}


def _evaluate_label_spreading(runner: TaskRunner) -> Cells:
    run = RunDirectory(runner.run_variant("default", runner.seeds[0]).output_directory)
    if not (file := runner.directory / "label-spreading.json").exists():
        write_text_atomic(file, json.dumps(evaluate_label_spreading(run.read_config())))
    scores = json.loads(file.read_bytes())
    return {"label-spreading": f"{100 * scores['accuracy']:.1f} ({scores['seconds']:.0f} s)"}


def _read_correctness(result: RunResult, statuses: Any = (ACCEPTED, PREDICTED)) -> dict[str, bool]:
    rows = read_csv(RunDirectory(result.output_directory).labels_file)
    rows = [row for row in rows if row["status"] in statuses]
    return {row["path"]: Path(row["path"]).parent.name == row["label"] for row in rows}


def _evaluate_calibration(runner: TaskRunner) -> Cells:
    rows = []
    for result in (runner.run_variant("default", seed) for seed in runner.seeds):
        pool, accepted = _read_correctness(result), _read_correctness(result, [ACCEPTED])
        errors = [1 - mean(subset.values()) if subset else None for subset in (pool, accepted)]
        fractions = len(accepted) / len(pool), result.strangers / len(pool)
        rows.append((result.estimated_accuracy, *errors, *fractions))
    names = "estimated", "pool error", "accepted error", "accepted", "flagged"
    columns = ([v for v in column if v is not None] for column in zip(*rows, strict=True))
    return {n: format_percentage(c and [mean(c)]) for n, c in zip(names, columns, strict=True)}


def _evaluate_subsampled_pools(runner: TaskRunner) -> Cells:
    """Each cell has the mean accuracy of source only, and then of the default."""
    cells = {}
    for index, mode in enumerate(leaderboard_tasks.SUBSAMPLING_MODES):
        tests: list[Any] = []
        for trial in range(TRIAL_COUNT):
            root = runner.directory / "data" / f"thin{index}-{trial}"
            data = runner.task.subsample_pool(mode, trial).create_symlink_tree(root)
            tests.append(runner.run_variant(f"thinned{index}", trial, data).test)
        before, after = mean(t.source_only_accuracy for t in tests), mean(t.accuracy for t in tests)
        cells[mode] = f"{100 * before:.1f} to {100 * after:.1f}"
    return cells


def _evaluate_few_labels(is_random: bool, runner: TaskRunner) -> Cells:
    """Each cell has the accuracy on the pool images that stay unlabelled, after each batch."""
    scores: dict[str, list[float]] = defaultdict(list)
    files = {f"{name}/{path.name}": path for path, name in runner.task.pool.items()}
    for seed in runner.seeds:
        result, names = runner.run_variant("default", seed), list[str]()
        random_names = np.random.default_rng(seed).permutation(sorted(files)).tolist()
        for budget in (budget for budget in ANNOTATION_BUDGETS if budget < len(files)):
            rows = read_csv(RunDirectory(result.output_directory).to_label_file)
            names = (random_names if is_random else names + [row["path"] for row in rows])[:budget]
            name = f"{budget}-{'random' if is_random else 'suggested'}"
            given = runner.task.sample_shots(seed) + [files[n] for n in names]
            data = runner.task.create_symlink_tree(runner.directory / f"data/{name}{seed}", given)
            result = runner.run_variant(name, seed, data)
            scores[name].append(mean(_read_correctness(result).values()))
    return {name: format_percentage(values) for name, values in scores.items()}


def _evaluate_distillation(runner: TaskRunner) -> Cells:
    """Score a teacher, its student and the student's int8 file on images that none has seen."""
    seed, directory = runner.seeds[0], runner.directory / "student" / f"seed{runner.seeds[0]}"
    data = runner.task.hold_out_pool(seed).create_symlink_tree(
        runner.directory / f"data/held{seed}"
    )
    teacher = runner.run_variant("teacher", seed, data)
    options = {"seed": seed, "report": False, "wandb": "disabled"}
    config = resolve_student_config(teacher.output_directory, options)
    student = launch_run(config, directory, create_console(True))
    export_onnx(RunDirectory(directory), file := directory.with_suffix(".onnx"), "int8")
    rows = Predictor(file).predict(data["test"])
    scores = {
        name: run.test.accuracy
        for name, run in (("teacher", teacher), ("student", student))
        if run.test
    }
    scores["student, int8"] = mean(Path(row.path or "").parent.name == row.label for row in rows)
    cells = {name: format_percentage([score]) for name, score in scores.items()}
    return {"test images": str(len(rows)), **cells, "distill, s": f"{student.seconds:.0f}"}


VARIANTS: dict[str, Callable[[TaskRunner], Cells]] = {
    **{name: partial(_evaluate_accuracy, name) for name in catalogue.VARIANTS},
    "label-spreading": _evaluate_label_spreading,
    "trust": _evaluate_calibration,
    "distilled": _evaluate_distillation,
    "thinned": _evaluate_subsampled_pools,
    "to-label": partial(_evaluate_few_labels, False),
    "random-labels": partial(_evaluate_few_labels, True),
}


def run_leaderboard(selection: RunSelection, options: ConfigOverrides, directory: Path) -> None:
    options = dict(options)
    if "data" not in options:
        raise InputError("--data is required. Pass the directory that contains the data sets.")
    for name in {"seed", "method", "task", "devices", "nodes"} & options.keys():
        raise InputError(f"--{name} does not apply to the leaderboard.")
    if not (default_tasks := leaderboard_tasks.discover_tasks(Path(options.pop("data")))):
        expected = "office31, pacs, coil20, a rendered set, or a directory with source and target"
        raise InputError(f"--data has no data set. It must contain {expected}.")
    tasks = default_tasks | leaderboard_tasks.create_few_shot_tasks(default_tasks)
    variants, rows = selection.variants or DEFAULT_VARIANTS, []
    for kind, names, choices in ("task", selection.tasks, tasks), ("variant", variants, VARIANTS):
        for name in set(names or ()) - set(choices):
            raise InputError(f"There is no {kind} '{name}'. Choose from: {', '.join(choices)}.")
    for name in selection.tasks or default_tasks:
        runner = TaskRunner(tasks[name], directory / name, options, selection.seeds, {})
        cells = (VARIANTS[variant](runner).items() for variant in variants)
        rows.append({"task": name} | {key: cell for items in cells for key, cell in items})
    seeds = " ".join(map(str, selection.seeds))
    title = f"In percent; the default, MuVo and S+T with seeds {seeds}"
    table = Table(title, list(rows[0]), [list(row.values()) for row in rows])
    write_comparison_files([table], [], directory / "report")
