from collections.abc import Sequence

import torch
from torch import Tensor, nn


class CentredHead(nn.Module):
    """A linear layer on features centred by domain, with each of `feature_dims` L2-normalised.

    It also stores the source-only model: the weight and the target mean after the first round.
    """

    SCALE = 10.0

    def __init__(self, feature_dims: Sequence[int], class_count: int) -> None:
        super().__init__()
        self.feature_dims, dim = list(feature_dims), sum(feature_dims)
        self.weight = nn.Parameter(torch.zeros(class_count, dim))
        self.source_only_weight = nn.Buffer(torch.zeros(class_count, dim))
        self.source_mean = nn.Buffer(torch.zeros(dim))
        self.target_mean = nn.Buffer(torch.zeros(dim))
        self.source_only_mean = nn.Buffer(torch.zeros(dim))

    def forward(self, features: Tensor, is_source: Tensor | None = None) -> Tensor:
        mean: Tensor = self.target_mean
        if is_source is not None:
            mean = self.source_mean.where(is_source[:, None], mean)
        return self.compute_logits(features, mean, self.weight)

    def compute_logits(self, features: Tensor, mean: Tensor, weight: Tensor) -> Tensor:
        parts = (features.float() - mean).split(self.feature_dims, dim=1)
        # Dividing each part's logits by its norm avoids two copies of the features.
        terms = (
            part @ part_weight.T / part.norm(dim=1, keepdim=True).clamp_min(1e-12)
            for part, part_weight in zip(parts, weight.split(self.feature_dims, dim=1), strict=True)
        )
        return self.SCALE * torch.stack(list(terms)).sum(dim=0)

    @torch.no_grad()
    def save_source_only_state(self) -> None:
        self.source_only_weight.copy_(self.weight)
        self.source_only_mean.copy_(self.target_mean)

    def predict_source_only(self, features: Tensor) -> Tensor:
        return self.compute_logits(features, self.source_only_mean, self.source_only_weight)
