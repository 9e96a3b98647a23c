"""The leaderboard's tasks, each presented as symbolic links in a user's directory layout."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from datamodules.io.listing import FileList, list_files_recursively, require_directory
from datamodules.ssda_tasks import DOMAINS, TASKS
from experiments.config.presets import ConfigOverrides

LabelledFiles = dict[Path, str]  # Each file's class.

SUBSAMPLING_MODES = ("20:1 imbalance", "a third absent", "50 images")
SHOTS, RENDERED_SPLITS = 3, ("train", "pool", "test")


class LeaderboardTask(NamedTuple):
    source: LabelledFiles
    pool: LabelledFiles
    test: LabelledFiles | None = None  # None scores the pool, without the labelled images.
    shots: int = 0

    def create_symlink_tree(self, root: Path, given: Iterable[Path] = ()) -> ConfigOverrides:
        labels = {path: self.pool[path] for path in given}
        # The pool can contain duplicates, and a test image must not be a labelled one.
        contents = {path.read_bytes() for path in labels}
        test = self.test or self.pool
        if contents:
            test = {path: name for path, name in test.items() if path.read_bytes() not in contents}
        splits = {"source": self.source, "target": self.pool, "labels": labels, "test": test}
        return create_symlink_splits(root, splits)

    def sample_shots(self, seed: int) -> list[Path]:
        return [path for members in self._shuffle_by_class(seed) for path in members[: self.shots]]

    def subsample_pool(self, mode: str, seed: int) -> "LeaderboardTask":
        """Scored on what is left of the pool."""
        classes = self._shuffle_by_class(seed)
        if mode == "20:1 imbalance":
            sizes = median(map(len, classes)) * np.geomspace(1, 1 / 20, len(classes))
            classes = [c[: max(round(size), 1)] for c, size in zip(classes, sizes, strict=True)]
        elif mode == "a third absent":
            classes = classes[max(round(len(classes) / 3), 1) :]
        paths = [path for members in classes for path in members]
        if mode == "50 images":
            paths = [paths[i] for i in np.random.default_rng(seed).permutation(len(paths))[:50]]
        return LeaderboardTask(self.source, {path: self.pool[path] for path in paths})

    def hold_out_pool(self, seed: int) -> "LeaderboardTask":
        """Move a quarter of each class from the pool to the test set."""
        test = {p: self.pool[p] for paths in self._shuffle_by_class(seed) for p in paths[::4]}
        pool = {path: name for path, name in self.pool.items() if path not in test}
        return LeaderboardTask(self.source, pool, test)

    def _shuffle_by_class(self, seed: int) -> list[list[Path]]:
        rng, members, paths = np.random.default_rng(seed), defaultdict(list), sorted(self.pool)
        for index in rng.permutation(len(paths)):
            members[self.pool[paths[index]]].append(paths[index])
        return [members[name] for name in rng.permutation(sorted(members))]


def create_symlink_splits(root: Path, splits: dict[str, LabelledFiles]) -> ConfigOverrides:
    for split, files in splits.items():
        for path, name in files.items():
            link = root / split / name / path.name
            if not link.is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path.absolute())
    return {split: root / split for split, files in splits.items() if files}


def discover_tasks(data: Path) -> dict[str, LeaderboardTask]:
    require_directory(data, "--data")
    tasks = {}
    for manifest in sorted(data.glob("*/manifest.csv")):
        source, pool, test = (list_labelled_files(manifest.with_name(s)) for s in RENDERED_SPLITS)
        tasks[manifest.parent.name] = LeaderboardTask(source, pool, test)
    for target in sorted(data.glob("*/target/")):
        source = list_labelled_files(target.with_name("source"))
        tasks[target.parent.name] = LeaderboardTask(source, list_labelled_files(target))
    if (data / "coil20").is_dir():
        from datamodules.coil20 import Coil20DataModule  # The speed benchmark must load no torch.

        dataset = Coil20DataModule(data / "coil20").list_files()

        def resolve_files(files: FileList) -> LabelledFiles:
            return {files.root / path: dataset.classes[i] for path, i in files.labels.items()}

        source, pool = map(resolve_files, (dataset.source, dataset.pool))
        tasks["coil20"] = LeaderboardTask(source, pool)
    if (data / "office31").is_dir():
        root = data / "office31"
        domains = {k: list_labelled_files(root / name) for k, name in DOMAINS["office31"].items()}
        for task in TASKS["office31"]:
            tasks[f"office31-{task}"] = LeaderboardTask(domains[task[0]], domains[task[-1]])
    for pacs in sorted(data.glob("pacs*/")):
        photo, sketch = list_labelled_files(pacs / "photo"), list_labelled_files(pacs / "sketch")
        tasks[pacs.name] = LeaderboardTask(photo, sketch)
        tasks |= create_few_shot_tasks({pacs.name: tasks[pacs.name]})
    return tasks


def create_few_shot_tasks(tasks: dict[str, LeaderboardTask]) -> dict[str, LeaderboardTask]:
    return {f"{n}-{SHOTS}shot": t._replace(shots=SHOTS) for n, t in tasks.items() if not t.shots}


def list_labelled_files(root: Path) -> LabelledFiles:
    require_directory(root, "--data")
    return {root / name: (root / name).parent.name for name in list_files_recursively(root)}
