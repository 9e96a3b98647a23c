"""The pools that users bring, simulated from a data set's features and true labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TAIL_RATIO = 20
RARE_FRACTION = 0.03
MIN_RARE_COUNT = 4
DUPLICATED_COUNT = 3
DUPLICATE_NOISE = 0.03  # The norm of the noise, relative to that of a feature vector.
ONE_CLASS_LABEL_COUNT = 20


class FeatureTask(NamedTuple):
    """Features have a row per image. An unknown class has the label `len(text_embeddings)`."""

    source: np.ndarray
    source_labels: np.ndarray
    pool: np.ndarray
    true_labels: np.ndarray
    text_embeddings: np.ndarray  # (classes, dim)
    catch_all_embedding: np.ndarray  # Of the name "other".
    labelled_count: int = 0  # The method gets the labels of this many first pool images.
    scored_count: int | None = None  # Later pool images are copies, and are not scored.

    def select_pool(self, indices: np.ndarray) -> "FeatureTask":
        return self._replace(pool=self.pool[indices], true_labels=self.true_labels[indices])

    def swap_domains(self) -> "FeatureTask":
        return self._replace(
            source=self.pool,
            source_labels=self.true_labels,
            pool=self.source,
            true_labels=self.source_labels,
        )


def _shuffle_classes(task: FeatureTask, rng: np.random.Generator) -> list[np.ndarray]:
    """Return each class's pool indices."""
    labels = rng.permutation(np.unique(task.true_labels))
    return [np.flatnonzero(task.true_labels == label) for label in labels]


def create_long_tail(task: FeatureTask, rng: np.random.Generator) -> FeatureTask:
    classes = _shuffle_classes(task, rng)
    sizes = np.median(list(map(len, classes))) * np.geomspace(1, 1 / TAIL_RATIO, len(classes))
    parts = [members[: max(round(size), 1)] for members, size in zip(classes, sizes, strict=True)]
    return task.select_pool(np.sort(np.concatenate(parts)))


def create_rare_class(task: FeatureTask, rng: np.random.Generator) -> FeatureTask:
    """Two classes, as in inspection: the common one is the larger in the pool."""
    rare, common = sorted(_shuffle_classes(task, rng)[:2], key=len)
    rare = rare[: max(round(RARE_FRACTION * len(common)), MIN_RARE_COUNT)]
    labels = task.true_labels[[common[0], rare[0]]]
    return _select_source_classes(task.select_pool(np.sort(np.append(common, rare))), labels)


def create_one_class(task: FeatureTask, rng: np.random.Generator) -> FeatureTask:
    return task.select_pool(_shuffle_classes(task, rng)[0])


def create_catch_all(task: FeatureTask, rng: np.random.Generator) -> FeatureTask:
    """One class against all others, which are named "other"."""
    label = rng.choice(np.unique(task.true_labels))
    return task._replace(
        source_labels=(task.source_labels != label).astype(int),
        true_labels=(task.true_labels != label).astype(int),
        text_embeddings=np.stack([task.text_embeddings[label], task.catch_all_embedding]),
    )


def create_near_duplicates(task: FeatureTask, rng: np.random.Generator) -> FeatureTask:
    """Noisy copies of a few images double the pool."""
    count = len(task.pool)
    originals = rng.choice(rng.choice(count, DUPLICATED_COUNT), count)
    copies = task.select_pool(np.append(np.arange(count), originals))
    deviation = DUPLICATE_NOISE * np.sqrt(np.square(task.pool).mean())
    copies.pool[count:] += rng.normal(0, deviation, task.pool.shape)
    return copies._replace(scored_count=count)


def create_unknown_classes(task: FeatureTask, rng: np.random.Generator) -> FeatureTask:
    """The source loses a third of its classes, but keeps at least two."""
    class_count = len(task.text_embeddings)
    known_count = max(class_count - round(class_count / 3), 2)
    return _select_source_classes(task, np.sort(rng.permutation(class_count)[:known_count]))


def create_one_class_labels(task: FeatureTask, rng: np.random.Generator) -> FeatureTask:
    members = _shuffle_classes(task, rng)[0]
    labelled = members[: min(ONE_CLASS_LABEL_COUNT, len(members) * 2 // 3)]
    others = np.setdiff1d(np.arange(len(task.pool)), labelled)
    return task.select_pool(np.append(labelled, others))._replace(labelled_count=len(labelled))


def _select_source_classes(task: FeatureTask, labels: np.ndarray) -> FeatureTask:
    new_labels = np.full(len(task.text_embeddings), len(labels))
    new_labels[labels] = np.arange(len(labels))
    is_selected = np.isin(task.source_labels, labels)
    return task._replace(
        source=task.source[is_selected],
        source_labels=new_labels[task.source_labels[is_selected]],
        true_labels=new_labels[task.true_labels],
        text_embeddings=task.text_embeddings[labels],
    )


PERTURBATIONS: dict[str, Callable[[FeatureTask, np.random.Generator], FeatureTask]] = {
    "unperturbed": lambda task, rng: task,
    "long-tailed": create_long_tail,
    "rare class": create_rare_class,
    "one class": create_one_class,
    "catch-all": create_catch_all,
    "near-duplicates": create_near_duplicates,
    "unknown classes": create_unknown_classes,
    "labels of one class": create_one_class_labels,
}
