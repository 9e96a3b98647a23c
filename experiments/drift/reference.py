"""What a run stores about its pool for drift detection. It holds no single image's features."""

import io
from typing import NamedTuple

import numpy as np

from experiments.drift.quality import QUALITY_NAMES

FORMAT = 1
SCORE_NAMES = (*QUALITY_NAMES, "distance", "ambiguity")
MIN_POOL_SIZE = 20
MIN_CLASS_SIZE = 4  # The mean of fewer images could identify one of them.
FOLD_COUNT = 5
MAX_COMPONENT_COUNT = 32
IMAGES_PER_COMPONENT = 8
POWER_ITERATION_COUNT = 3
RIDGE_PENALTY = 0.3  # Relative to the total variance of the features.


class FeatureModel(NamedTuple):
    """It reads the first `len(mean)` features."""

    mean: np.ndarray
    class_means: np.ndarray  # (classes, dim)
    components: np.ndarray  # (count, dim), orthonormal, of the variation within classes.
    ridge_weight: np.ndarray  # (classes, dim)
    ridge_bias: np.ndarray

    def compute_scores(
        self, features: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (n, 2) distances and ambiguities, and the unit direction of each residual."""
        features = features[:, : len(self.mean)]
        offsets = features - self.class_means[labels]
        residuals = offsets - offsets @ self.components.T @ self.components
        distances = np.linalg.norm(residuals, axis=1).clip(1e-9)
        outputs = (features - self.mean) @ self.ridge_weight.T + self.ridge_bias
        scores = np.column_stack([np.log(distances), -outputs.max(axis=1)])
        return scores, residuals / distances[:, None]


class DriftReference(NamedTuple):
    class_counts: np.ndarray  # Of the predictions on the whole pool.
    sample_counts: np.ndarray  # The same for the sample from which the other fields come.
    class_scores: np.ndarray  # (classes, scores): the means.
    sorted_scores: np.ndarray  # (sample, scores): each column around its class means, sorted.
    direction_dim: np.ndarray  # The effective dimension of the residuals' directions.
    model: FeatureModel

    def to_bytes(self) -> bytes:
        arrays = self._asdict()
        arrays |= arrays.pop("model")._asdict()
        np.savez(buffer := io.BytesIO(), format=FORMAT, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, contents: bytes) -> "DriftReference":
        with np.load(io.BytesIO(contents)) as arrays:
            model = FeatureModel(*(arrays[name] for name in FeatureModel._fields))
            return cls._make([*(arrays[name] for name in cls._fields[:-1]), model])


def fit_reference(
    features: np.ndarray, quality: np.ndarray, labels: np.ndarray, class_counts: np.ndarray
) -> DriftReference | None:
    """The rows are a random sample of the pool, and `labels` the model's predictions.

    Each row is scored by a model that was fitted without it, as a new image will be.
    """
    if len(features) < MIN_POOL_SIZE:
        return None
    class_count = len(class_counts)
    feature_scores = np.zeros((len(features), 2), np.float32)
    squared_cosines = []
    for fold in range(FOLD_COUNT):
        is_held_out = np.arange(len(features)) % FOLD_COUNT == fold
        model = _fit_feature_model(features[~is_held_out], labels[~is_held_out], class_count)
        feature_scores[is_held_out], directions = model.compute_scores(
            features[is_held_out], labels[is_held_out]
        )
        cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)]
        squared_cosines.append(np.mean(cosines**2))
    scores = np.column_stack([quality, feature_scores])
    class_scores = _compute_class_means(scores, labels, class_count)
    return DriftReference(
        class_counts=class_counts,
        sample_counts=np.bincount(labels, minlength=class_count),
        class_scores=class_scores,
        sorted_scores=np.sort(scores - class_scores[labels], axis=0),
        direction_dim=np.array(1 / max(np.mean(squared_cosines), 1 / features.shape[1])),
        model=_fit_feature_model(features, labels, class_count),
    )


def _encode_large_classes(labels: np.ndarray, class_count: int) -> np.ndarray:
    one_hot = (labels[:, None] == np.arange(class_count)).astype(np.float32)
    return one_hot * (one_hot.sum(axis=0) >= MIN_CLASS_SIZE)


def _compute_class_means(values: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """A small class gets the mean of all rows."""
    one_hot, mean = _encode_large_classes(labels, class_count), values.mean(axis=0)
    return mean + one_hot.T @ (values - mean) / one_hot.sum(axis=0).clip(1)[:, None]


def _fit_feature_model(features: np.ndarray, labels: np.ndarray, class_count: int) -> FeatureModel:
    class_means = _compute_class_means(features, labels, class_count)
    offsets = features - class_means[labels]
    count = min(MAX_COMPONENT_COUNT, min(features.shape) // IMAGES_PER_COMPONENT)
    basis = np.random.default_rng(0).standard_normal((features.shape[1], count), np.float32)
    for _ in range(POWER_ITERATION_COUNT):
        basis = np.linalg.qr(offsets.T @ (offsets @ basis)).Q

    mean, targets = features.mean(axis=0), _encode_large_classes(labels, class_count)
    centred, bias = features - mean, targets.mean(axis=0)
    gram = centred @ centred.T
    gram[np.diag_indices(len(gram))] += RIDGE_PENALTY * gram.diagonal().mean() + 1e-9
    weight = np.linalg.solve(gram, targets - bias).T @ centred
    return FeatureModel(mean, class_means, basis.T, weight, bias)
