"""Out-of-distribution detection, by four tests on backbone features and pixels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.models.prototypes import MIN_GROUP_SIZE, compute_prototypes

CONTRAST_GRID_SIZE = 16
UNKNOWN_INVERSE_PENALTY = 100
# The nearest reference may contain the image itself.
PROTOTYPE_RANK = 2
IMAGE_RANK = 3  # For a model of format 1 or 2, whose references are single images.
MIN_RELATIVE_SIMILARITY = 0.525  # Of the pool's median.
MIN_RELATIVE_CONTRAST = 0.15
DISTANCE_FENCE = 1.5  # Beyond the 90th percentile, in units of its distance from the median.
MIN_DISTANCE_THRESHOLD = 0.2
# The distance threshold is at most the larger of these: absolute, and relative to that percentile.
MAX_DISTANCE_THRESHOLD = 0.6
MAX_RELATIVE_DISTANCE_THRESHOLD = 1.15
# A score is 0.5 at its threshold. The slopes are per relative excess, and per logit.
SIMILARITY_SLOPE = 1.5
DISTANCE_SLOPE = 4
UNKNOWN_SLOPE = 0.25


class FeatureScores(NamedTuple):
    """Each has shape (n,)."""

    similarity: Tensor  # The cosine to the nearest labelled reference.
    distance: Tensor  # One minus the cosine to the reference of the detector's rank.
    unknown_logit: Tensor


def compute_contrast(images: Tensor) -> Tensor:
    """Return the intensity range, shape (n,), over cells large enough to average out noise."""
    cell_size = max(images.shape[-1] // CONTRAST_GRID_SIZE, 1)
    # Summing whole pixel rows first is several times faster than avg_pool2d on three channels.
    size = images.shape[-1] // cell_size * cell_size
    pixels = images.movedim(1, -1)[:, :size, :size].float()
    rows = pixels.unflatten(1, (-1, cell_size)).sum(dim=2)
    cells = rows.unflatten(2, (-1, cell_size)).sum(dim=3).flatten(1, 2) / cell_size**2
    return (cells.amax(dim=1) - cells.amin(dim=1)).amax(dim=1)


class OodDetector(nn.Module):
    """`source` and `pool` are reference vectors for the labelled images and for the pool."""

    def __init__(self, source: Tensor, pool: Tensor, rank: int) -> None:
        super().__init__()
        self.source, self.pool, self.rank = nn.Buffer(source), nn.Buffer(pool), rank
        self.thresholds = nn.Buffer(torch.ones(3))  # Of similarity, distance and contrast.
        self.typical_similarity = nn.Buffer(torch.tensor(2.0))  # Of a labelled image.
        # A linear classifier for images of no class. By default it finds none.
        self.unknown_weight = nn.Buffer(torch.zeros(source.shape[1]))
        self.unknown_bias = nn.Buffer(torch.tensor(-30.0))

    @classmethod
    def from_features(cls, labelled: Tensor, pool: Tensor) -> "OodDetector":
        """Store prototypes of these image features. Too few images are merged with the others."""
        both = torch.cat([labelled, pool])
        labelled_prototypes, pool_prototypes = (
            compute_prototypes(part if len(part.unique(dim=0)) >= MIN_GROUP_SIZE else both)
            for part in (labelled, pool)
        )
        detector = cls(labelled_prototypes, pool_prototypes, PROTOTYPE_RANK)
        similarity = detector.compute_scores(labelled).similarity
        detector.typical_similarity.copy_(similarity.quantile(0.25).clamp_min(0.1))
        return detector

    def remove_image_features(self) -> "OodDetector":
        """Return a detector with prototypes, refitted on this one's references if need be."""
        if self.rank == PROTOTYPE_RANK:
            return self
        detector = OodDetector.from_features(self.source, self.pool)
        for name in ("thresholds", "unknown_weight", "unknown_bias"):
            detector.get_buffer(name).copy_(self.get_buffer(name))
        detector.fit_feature_thresholds(detector.compute_scores(self.pool))
        return detector

    def compute_scores(self, features: Tensor) -> FeatureScores:
        with torch.autocast(features.device.type, enabled=False):
            features = functional.normalize(features.float())
            to_source, to_pool = features @ self.source.T, features @ self.pool.T
            unknown_logit = features @ self.unknown_weight + self.unknown_bias
        nearest = torch.cat([to_source, to_pool], dim=1).topk(self.rank).values
        return FeatureScores(to_source.amax(dim=1), 1 - nearest[:, -1], unknown_logit)

    def fit_unknown(self, features: Tensor, is_unknown: Tensor) -> None:
        from sklearn.linear_model import LogisticRegression  # Prediction starts without it.

        model = LogisticRegression(C=UNKNOWN_INVERSE_PENALTY, max_iter=300)
        model.fit(functional.normalize(features.float()).numpy(), is_unknown.numpy())
        self.unknown_weight.copy_(torch.from_numpy(model.coef_[0]))
        self.unknown_bias.fill_(float(model.intercept_[0]))

    def fit_feature_thresholds(self, pool: FeatureScores, max_outlier_fraction: float = 1) -> None:
        median, high = pool.distance.quantile(torch.tensor([0.5, 0.9])).tolist()
        fence = max(high + DISTANCE_FENCE * (high - median), MIN_DISTANCE_THRESHOLD)
        limit = max(MAX_DISTANCE_THRESHOLD, MAX_RELATIVE_DISTANCE_THRESHOLD * high)
        min_similarity = min(
            MIN_RELATIVE_SIMILARITY * pool.similarity.median().item(),
            pool.similarity.quantile(max_outlier_fraction).item(),
        )
        self.thresholds[0] = max(min_similarity, 1e-6)
        self.thresholds[1] = max(
            min(fence, limit), pool.distance.quantile(1 - max_outlier_fraction).item()
        )

    def fit_contrast_threshold(self, pool_contrast: Tensor, min_class_contrast: float) -> None:
        reference = min(min_class_contrast, pool_contrast.quantile(0.95).item())
        self.thresholds[2] = MIN_RELATIVE_CONTRAST * reference

    def forward(self, scores: FeatureScores, contrast: Tensor) -> Tensor:
        """Return the in-distribution score in [0, 1], which is 0.5 at the thresholds."""
        min_similarity, max_distance, min_contrast = self.thresholds.unbind()
        similarity_score = 0.5 + SIMILARITY_SLOPE * (scores.similarity / min_similarity - 1)
        # The pool sets the distance threshold, which must not reject images like the source's.
        density_score = 0.5 + DISTANCE_SLOPE * torch.maximum(
            1 - scores.distance / max_distance, scores.similarity / self.typical_similarity - 1
        )
        known_score = 0.5 - UNKNOWN_SLOPE * scores.unknown_logit
        score = known_score.minimum(similarity_score).minimum(density_score)
        return score.clamp(0, 1) * (contrast >= min_contrast)
