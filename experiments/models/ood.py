"""Out-of-distribution detection, by four tests on backbone features and pixels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CONTRAST_GRID_SIZE, MAX_SAMPLE_SIZE = 16, 2048
UNKNOWN_INVERSE_PENALTY = 100
KNN_RANK = 3  # The nearest reference may be the image itself.


def compute_contrast(images: Tensor) -> Tensor:
    """Return the intensity range, shape (n,), over cells large enough to average out noise."""
    cell_size = max(images.shape[-1] // CONTRAST_GRID_SIZE, 1)
    # Summing whole pixel rows first is several times faster than avg_pool2d on three channels.
    side = images.shape[-1] // cell_size * cell_size
    pixels = images.movedim(1, -1)[:, :side, :side].float()
    rows = pixels.unflatten(1, (-1, cell_size)).sum(dim=2)
    cells = rows.unflatten(2, (-1, cell_size)).sum(dim=3).flatten(1, 2) / cell_size**2
    return (cells.amax(dim=1) - cells.amin(dim=1)).amax(dim=1)


class OodDetector(nn.Module):
    """`source` and `pool` are backbone features of a reference sample from each."""

    def __init__(self, source: Tensor, pool: Tensor) -> None:
        super().__init__()
        self.source = nn.Buffer(functional.normalize(source.float()))
        self.pool = nn.Buffer(functional.normalize(pool.float()))
        self.thresholds = nn.Buffer(torch.ones(3))  # Of similarity, kNN distance and contrast.
        self.typical_similarity = nn.Buffer(torch.tensor(2.0))  # Between two labelled images.
        # A linear classifier for images of no class. By default it finds none.
        self.unknown_weight = nn.Buffer(torch.zeros(source.shape[1]))
        self.unknown_bias = nn.Buffer(torch.tensor(-30.0))

    def compute_scores(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the cosine to the nearest labelled image, kNN distance, and unknown logit."""
        with torch.autocast(features.device.type, enabled=False):
            features = functional.normalize(features.float())
            to_source, to_pool = features @ self.source.T, features @ self.pool.T
            unknown = features @ self.unknown_weight + self.unknown_bias
        nearest = torch.cat([to_source, to_pool], dim=1).topk(KNN_RANK).values
        return to_source.amax(dim=1), 1 - nearest[:, -1], unknown

    def fit_unknown(self, features: Tensor, is_unknown: Tensor) -> None:
        """Learn from pool images that the review has judged. The labelled images are all known."""
        from sklearn.linear_model import LogisticRegression  # Prediction starts without it.

        inputs = torch.cat([functional.normalize(features.float()), self.source.cpu()])
        targets = functional.pad(is_unknown, (0, len(self.source)))
        model = LogisticRegression(C=UNKNOWN_INVERSE_PENALTY, max_iter=300).fit(
            inputs.numpy(), targets.numpy()
        )
        self.unknown_weight.copy_(torch.from_numpy(model.coef_[0]))
        self.unknown_bias.fill_(float(model.intercept_[0]))

    def fit(
        self,
        similarity: Tensor,
        distance: Tensor,
        contrast: Tensor,
        reference: float,
        max_outlier_fraction: float = 1.0,
    ) -> None:
        """Set the thresholds from the pool's scores. `reference` is the lowest class contrast."""
        median, high = distance.quantile(torch.tensor([0.5, 0.9])).tolist()
        max_distance = min(max(high + 1.5 * (high - median), 0.2), max(0.6, 1.15 * high))
        max_distance = max(max_distance, distance.quantile(1 - max_outlier_fraction).item())
        limits = 0.525 * similarity.median(), similarity.quantile(max_outlier_fraction)
        min_similarity = max(min(map(float, limits)), 1e-6)
        min_contrast = 0.15 * min(reference, contrast.quantile(0.95).item())
        self.thresholds.copy_(torch.tensor([min_similarity, max_distance, min_contrast]))
        sample = self.source[:: len(self.source) // MAX_SAMPLE_SIZE + 1]
        similarities = (sample @ self.source.T).topk(min(2, len(self.source))).values[:, -1]
        self.typical_similarity.copy_(similarities.quantile(0.25).clamp_min(0.1))

    def forward(
        self, similarity: Tensor, distance: Tensor, unknown: Tensor, contrast: Tensor
    ) -> Tensor:
        """Return the in-distribution score in [0, 1], which is 0.5 at the thresholds."""
        similarity_score = 0.5 + 1.5 * (similarity / self.thresholds[0] - 1)
        density_score = 0.5 - 4 * (distance / self.thresholds[1] - 1)
        # The pool sets the distance threshold, which must not reject images like the source's.
        density_score = density_score.maximum(0.5 + 4 * (similarity / self.typical_similarity - 1))
        has_contrast = contrast >= self.thresholds[2]
        known_score = (0.5 - unknown / 4).minimum(similarity_score)
        return known_score.minimum(density_score).clamp(0, 1) * has_contrast
