"""Present a run's cached features and class names to the default method's pure functions."""

import numpy as np

from datamodules.features import FeatureDataModule
from experiments.config.backbones import VISION_LANGUAGE_REPOSITORIES
from experiments.config.schema import RunConfig
from experiments.models.hub import parse_pins
from experiments.models.text_tower import embed_descriptions
from peerreview.transduction.evidence import FeatureSet


def create_feature_set(config: RunConfig, data: FeatureDataModule) -> FeatureSet:
    """`data` must be set up, and have no pseudo-labels."""
    store, class_count = data.label_store, data.splits.source_class_count
    indices = np.concatenate([store.source_indices, store.get_target_indices()])
    names = [data.splits.descriptions.get(name) or name for name in data.classes[:class_count]]
    return FeatureSet(
        get_features=lambda rows: data.inputs[indices[rows]].float().numpy(),
        columns=data.columns,
        source_labels=store.labels[store.source_indices],
        target_count=len(indices) - len(store.source_indices),
        labelled_count=len(store.given_indices),
        class_count=class_count,
        text_embeddings=embed_class_names(config, data, names),
    )


def embed_class_names(
    config: RunConfig, data: FeatureDataModule, names: list[str]
) -> np.ndarray | None:
    """Return shape (names, feature_dim), which is zero outside the vision-language backbone."""
    pins = parse_pins(config.weight_pins)
    for spec, columns in zip(config.backbones, data.columns, strict=True):
        if spec.name in VISION_LANGUAGE_REPOSITORIES and spec.name in pins:
            embeddings = np.zeros((len(names), data.columns[-1].stop), np.float32)
            embeddings[:, columns] = embed_descriptions(spec.name, pins[spec.name], names)
            return embeddings
    return None
