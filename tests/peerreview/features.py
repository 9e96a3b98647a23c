"""Generated features for the default method: two backbones, and class names."""

import numpy as np

from experiments.benchmarks.robustness.cases import create_case
from experiments.benchmarks.robustness.perturbations import FeatureTask
from experiments.benchmarks.robustness.scoring import score_case
from peerreview.recipe import Recipe

DIM = 48
COLUMNS = [slice(0, DIM // 2), slice(DIM // 2, DIM)]


def create_task(
    class_count=5, pool_size=300, noise=1.0, shift=0.0, class_shift=0.0, name_noise=None, seed=0
):
    """`shift` moves the whole pool, partly toward class 0, and `class_shift` each class."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(class_count, DIM))
    pool_means = means + shift * (means[0] + 2 * rng.normal(size=DIM))
    pool_means += class_shift * rng.normal(size=means.shape)
    source_labels, true_labels = (
        np.arange(150) % class_count,
        rng.integers(class_count, size=pool_size),
    )
    names = np.zeros_like(means)
    if name_noise is not None:
        names = (means + pool_means) / 2 + name_noise * rng.normal(size=means.shape)
    return FeatureTask(
        source=(means[source_labels] + noise * rng.normal(size=(150, DIM))).astype("f") / 10,
        source_labels=source_labels,
        pool=(pool_means[true_labels] + noise * rng.normal(size=(pool_size, DIM))).astype("f") / 10,
        true_labels=true_labels,
        text_embeddings=names.astype("f") / 50,
        catch_all_embedding=np.zeros(DIM, "f"),
    )


def build_case(task, recipe=None, name="a", kind="unperturbed"):
    return create_case(task, COLUMNS, recipe or Recipe(), name, False, kind)


def score_task(task, without="nothing"):
    recipe = Recipe().remove_component(without)
    return score_case(build_case(task, recipe), recipe)
