"""`make drift`: false alarms and detections, on images that a run has not seen."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from datamodules.io.decoding import decode_images
from datamodules.io.readers import list_pages
from experiments.benchmarks.leaderboard_tasks import LabelledFiles, LeaderboardTask, discover_tasks
from experiments.config.resolve import resolve_config
from experiments.config.schema import Precision
from experiments.console import create_console
from experiments.deploy.predict import DriftMonitor, Predictor
from experiments.drift.monitor import IMAGE_QUALITY, BatchSums, measure_batch
from experiments.reporting.tables import Table
from experiments.runner.launch import launch_run

BATCH_SIZE = 50
NEW_COUNT = 15  # Of each batch.
TRIAL_COUNT = 200
MAX_HELD_OUT_COUNT = 200
CORRUPTED_COUNT = 80
MIN_ACCURACY_LOSS = 0.1
Corruption = Callable[[np.ndarray, int], np.ndarray]  # Each level doubles the strength.
CORRUPTIONS: dict[str, Corruption] = {
    "Blur": lambda x, level: gaussian_filter(x, x.shape[1] / 150 * 2**level, axes=(1, 2)),
    "Darkness": lambda x, level: x * 0.25 / 2**level,
    "Noise": lambda x, level: x + np.random.default_rng(0).normal(0, 15 * 2**level, x.shape),
}
LEVEL_COUNT = 4


class ScoredImages(NamedTuple):
    sums: list[BatchSums]  # Of each image.
    labels: np.ndarray


class DriftStudy:
    def __init__(self, model: Path, seed: int, precision: Precision) -> None:
        self.backend = Predictor(model, precision=precision).backend
        self.rng = np.random.default_rng(seed)
        assert self.backend.drift_reference
        self.reference = self.backend.drift_reference

    def load_images(self, files: Sequence[Path]) -> np.ndarray:
        pages = (list_pages(file)[0] for file in files)
        return np.stack(list(decode_images(pages, self.backend.options)))

    def score_images(self, images: np.ndarray) -> ScoredImages:
        batches = np.split(images, range(0, len(images), self.backend.batch_size)[1:])
        outputs = list(self.backend.map_batches(self.backend.predict_batch, batches))
        features = np.concatenate([np.asarray(output.features) for output in outputs])
        labels = np.concatenate([output.probabilities.argmax(axis=1) for output in outputs])
        sums = [
            measure_batch(self.reference, images[[i]], features[[i]], labels[[i]])
            for i in range(len(images))
        ]
        return ScoredImages(sums, np.array(self.backend.classes)[labels])

    def measure_alarm_rate(self, *parts: tuple[ScoredImages, int], code: str = "") -> float:
        """A batch has the given count of each part. With `code`, that must be among the causes."""
        alarms = []
        for _ in range(TRIAL_COUNT):
            monitor = DriftMonitor(self.backend)
            for images, count in parts:
                for index in self.rng.permutation(len(images.sums))[:count]:
                    monitor.add_batch(images.sums[index])
            causes = monitor.create_report().causes
            alarms.append(any(code in ("", cause.code) for cause in causes))
        return mean(alarms)

    def measure_corruption(
        self, images: np.ndarray, true_labels: np.ndarray, accuracy: float, corrupt: Corruption
    ) -> float | None:
        """Use the weakest level that costs `MIN_ACCURACY_LOSS`, if there is one."""
        for level in range(LEVEL_COUNT):
            corrupted = corrupt(images.astype(np.float32), level).round().clip(0, 255)
            scored = self.score_images(corrupted.astype(np.uint8))
            if accuracy - (scored.labels == true_labels).mean() >= MIN_ACCURACY_LOSS:
                return self.measure_alarm_rate((scored, BATCH_SIZE), code=IMAGE_QUALITY)
        return None


def measure_task(
    task: LeaderboardTask,
    foreign: LabelledFiles,
    directory: Path,
    seed: int,
    corrupts: bool,
    precision: Precision,
) -> dict[str, float | None]:
    """The run lacks a quarter of the classes, and a third of the other pool images."""
    rng, classes = np.random.default_rng(seed), sorted(set(task.pool.values()))
    withheld = set(rng.permutation(classes)[: max(len(classes) // 4, 1)]) if classes[2:] else set()
    files = [sorted(task.pool)[index] for index in rng.permutation(len(task.pool))]
    known = [file for file in files if task.pool[file] not in withheld]
    held_out = known[: min(len(known) // 3, MAX_HELD_OUT_COUNT)]
    source = {file: name for file, name in task.source.items() if name not in withheld}
    pool = {file: task.pool[file] for file in known[len(held_out) :]}
    paths = LeaderboardTask(source, pool).create_symlink_tree(directory / "data")
    options = {"fine_tune": "false", "report": False, "wandb": "disabled", "seed": seed}
    config = resolve_config({"source": paths["source"], "target": paths["target"]} | options)
    launch_run(config, directory / "run", create_console(quiet=True))

    study = DriftStudy(directory / "run", seed, precision)
    clean = study.score_images(images := study.load_images(held_out))
    rates: dict[str, float | None] = {"False alarms": study.measure_alarm_rate((clean, BATCH_SIZE))}
    true_labels = np.array([task.pool[file] for file in held_out[:CORRUPTED_COUNT]])
    accuracy = float((clean.labels[:CORRUPTED_COUNT] == true_labels).mean())
    for name, corrupt in CORRUPTIONS.items() if corrupts else ():
        sample = images[:CORRUPTED_COUNT]
        rates[name] = study.measure_corruption(sample, true_labels, accuracy, corrupt)
    new_files = {
        "Other objects": [list(foreign)[i] for i in rng.permutation(len(foreign))[: 2 * NEW_COUNT]],
        "Withheld classes": [file for file in files if task.pool[file] in withheld][:BATCH_SIZE],
    }
    for name, selected in new_files.items():
        if selected:
            new = study.score_images(study.load_images(selected))
            rates[name] = study.measure_alarm_rate(
                (clean, BATCH_SIZE - NEW_COUNT), (new, NEW_COUNT)
            )
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(prog="make drift")
    parser.add_argument("data", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--tasks", nargs="+", help="other objects come from the preceding task")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--precision", default="auto", help="of the predictions, not of the run")
    arguments, rows = parser.parse_args(), []
    tasks = {name: task for name, task in discover_tasks(arguments.data).items() if not task.shots}
    names = arguments.tasks or list(tasks)
    columns = ["False alarms", *CORRUPTIONS, "Other objects", "Withheld classes"]
    for index, name in enumerate(names):
        results = [
            measure_task(
                tasks[name],
                foreign=tasks[names[index - 1]].pool,
                directory=arguments.output_directory.absolute() / name / f"seed{seed}",
                seed=seed,
                precision=arguments.precision,
                corrupts=seed == arguments.seeds[0],
            )
            for seed in arguments.seeds
        ]
        rates = ([rate for r in results if (rate := r.get(key)) is not None] for key in columns)
        rows.append([name, *(f"{100 * mean(values):.1f}" if values else "-" for values in rates)])
        print(*rows[-1], flush=True)
    print(Table("Batches with an alarm, in percent", ["Task", *columns], rows).to_markdown())


if __name__ == "__main__":
    main()
