import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class CosineHead(nn.Module):
    """The head of MME and its successors: a bottleneck, L2 normalisation and a low temperature.

    Without `feature_dim`, the bottleneck infers it from its first input.
    """

    EMBEDDING_DIM, TEMPERATURE = 512, 0.05

    def __init__(self, feature_dim: int | None, class_count: int) -> None:
        super().__init__()
        dim = self.EMBEDDING_DIM
        self.bottleneck = nn.Linear(feature_dim, dim) if feature_dim else nn.LazyLinear(dim)
        self.classifier = nn.Linear(dim, class_count, bias=False)

    def embed(self, backbone_features: Tensor) -> Tensor:
        # In float32, because the temperature would multiply bf16's rounding error by 20.
        with torch.autocast(backbone_features.device.type, enabled=False):
            return functional.normalize(self.bottleneck(backbone_features.float()))

    def classify(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return self.classifier(features / self.TEMPERATURE)

    def forward(self, backbone_features: Tensor) -> Tensor:
        return self.classify(self.embed(backbone_features))


class TwinHead(nn.ModuleList):
    """UODAv2's two heads on one backbone. Their logits are averaged."""

    def __init__(self, feature_dim: int | None, class_count: int) -> None:
        super().__init__(CosineHead(feature_dim, class_count) for _ in range(2))

    def embed(self, backbone_features: Tensor) -> Tensor:
        return torch.cat([head.embed(backbone_features) for head in self], dim=1)  # type: ignore[operator]

    def classify(self, features: Tensor) -> Tensor:
        pairs = zip(self, features.chunk(2, dim=1), strict=True)
        return torch.stack([head.classify(part) for head, part in pairs]).mean(dim=0)  # type: ignore[operator]

    def forward(self, backbone_features: Tensor) -> Tensor:
        return self.classify(self.embed(backbone_features))


class PairHead(nn.ModuleList):
    """DECOTA's heads, one for each half of the features. Returns the log of their mean softmax."""

    def __init__(self, feature_dim: int | None, class_count: int) -> None:
        super().__init__(
            CosineHead(feature_dim and feature_dim // 2, class_count) for _ in range(2)
        )

    def forward(self, backbone_features: Tensor) -> Tensor:
        pairs = zip(self, backbone_features.chunk(2, dim=1), strict=True)
        first, second = (head(part).log_softmax(dim=1) for head, part in pairs)
        return torch.logaddexp(first, second) - math.log(2)


class PairBackbone(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([backbone(images) for backbone in self], dim=1)
