"""Each data set in both directions and under each perturbation, from cached features."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.benchmarks.leaderboard_tasks import LeaderboardTask, discover_tasks
from experiments.benchmarks.robustness.perturbations import PERTURBATIONS, FeatureTask
from experiments.config.resolve import resolve_config
from experiments.methods.feature_set import embed_class_names
from experiments.methods.features import FeatureExtractor
from experiments.runner.inputs import load_data, resolve_runtime_config
from peerreview.recipe import Recipe
from peerreview.transduction.evidence import Evidence, FeatureSet, build_evidence

MAX_PERTURBED_SIZE = 1000  # Images per domain.
REPEAT_COUNTS = {"one class": 3, "rare class": 3}  # These depend most on the classes drawn.


class Case(NamedTuple):
    task: str
    is_reversed: bool
    kind: str
    evidence: Evidence
    true_labels: np.ndarray  # Of all target images. An unknown class is `class_count`.
    labelled_count: int
    scored_count: int

    @property
    def data_set(self) -> str:
        return self.task.partition("-")[0]


def iterate_cases(data: Path, directory: Path, recipe: Recipe) -> Iterator[Case]:
    """A task whose reverse is another task, as in Office-31, is not reversed again."""
    tasks = {name: task for name, task in discover_tasks(data).items() if not task.shots}
    for name, task in tasks.items():
        features, columns = _load_features(task, directory / name)
        has_reverse = any(other.source == task.pool for other in tasks.values())
        for is_reversed in (False,) if has_reverse else (False, True):
            base = features.swap_domains() if is_reversed else features
            for kind, perturb in PERTURBATIONS.items():
                for repeat in range(REPEAT_COUNTS.get(kind, 1)):
                    rng = np.random.default_rng([zlib.crc32(name.encode()), is_reversed, repeat])
                    perturbed = perturb(base if kind == "unperturbed" else _limit_size(base), rng)
                    yield create_case(perturbed, columns, recipe, name, is_reversed, kind)


def create_case(
    task: FeatureTask,
    columns: list[slice],
    recipe: Recipe,
    name: str,
    is_reversed: bool,
    kind: str,
) -> Case:
    features = FeatureSet(
        get_features=np.concatenate([task.source, task.pool]).__getitem__,
        columns=columns,
        source_labels=task.source_labels,
        target_count=len(task.pool),
        labelled_count=task.labelled_count,
        class_count=len(task.text_embeddings),
        text_embeddings=task.text_embeddings,
    )
    return Case(
        name,
        is_reversed,
        kind,
        evidence=build_evidence(features, recipe),
        true_labels=task.true_labels,
        labelled_count=task.labelled_count,
        scored_count=task.scored_count or len(task.pool),
    )


def _load_features(task: LeaderboardTask, directory: Path) -> tuple[FeatureTask, list[slice]]:
    paths = task.create_symlink_tree(directory)
    config = resolve_config({"source": paths["source"], "target": paths["target"]})
    images = load_data(config)
    config = resolve_runtime_config(config, images)
    data = FeatureExtractor(config).create_datamodule(images)
    data.setup()
    store, names = data.label_store, data.splits.images["pool"].names
    embeddings = embed_class_names(config, data, [*data.classes, "other"])
    assert embeddings is not None
    features = FeatureTask(
        source=data.inputs[store.source_indices].float().numpy(),
        source_labels=store.labels[store.source_indices],
        pool=data.inputs[store.pool_indices].float().numpy(),
        true_labels=np.array([data.classes.index(name.partition("/")[0]) for name in names]),
        text_embeddings=embeddings[:-1],
        catch_all_embedding=embeddings[-1],
    )
    return features, list(data.columns)


def _limit_size(task: FeatureTask) -> FeatureTask:
    """Images are sorted by digest, so a prefix is a random sample."""
    return task._replace(
        source=task.source[:MAX_PERTURBED_SIZE],
        source_labels=task.source_labels[:MAX_PERTURBED_SIZE],
        pool=task.pool[:MAX_PERTURBED_SIZE],
        true_labels=task.true_labels[:MAX_PERTURBED_SIZE],
    )
