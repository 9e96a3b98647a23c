"""Cross-domain affinity: Eq. 15 to 18. Features and prototypes have unit length, or are zero."""

import torch
from torch import Tensor
from torch.nn import functional


def compute_similarities(features: Tensor, prototypes: Tensor) -> Tensor:
    """Eq. 15. Shape (n, classes), with -inf for a class that has no prototype yet."""
    return (features @ prototypes.T).masked_fill(~prototypes.any(dim=1), -torch.inf)


def select_reliable_features(
    features: Tensor, logits: Tensor, labels: Tensor, prototypes: Tensor, threshold: float
) -> Tensor:
    """Mask the source features whose nearest prototype, confident prediction and label agree."""
    confidence, predicted = logits.softmax(dim=1).max(dim=1)
    similarity, nearest = compute_similarities(features, prototypes).max(dim=1)
    agree = (nearest == labels) & (predicted == labels) & similarity.isfinite()
    return agree & (confidence >= threshold)


def compute_contrastive_losses(
    features: Tensor, labels: Tensor, prototypes: Tensor, temperature: float
) -> Tensor:
    """Eq. 16 for each image; zero while its class has no prototype."""
    has_prototype = prototypes.any(dim=1)[labels]
    logits = compute_similarities(features, prototypes).where(has_prototype[:, None], 0)
    return functional.cross_entropy(logits / temperature, labels, reduction="none") * has_prototype


def compute_cluster_losses(features: Tensor, sums: Tensor, sizes: Tensor) -> Tensor:
    """Eq. 17 for each image, from the sum and size of its class's queue; zero if that is empty."""
    mean_cosine = (features * sums).sum(dim=1) / sizes.clamp_min(1)
    return (1 - mean_cosine) * (sizes > 0)


def average_over_classes(losses: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """The released reduction: sum the means of classes with 2+ images, over `class_count`."""
    class_counts = (labels[:, None] == labels).sum(dim=1)
    return (losses * (class_counts >= 2) / class_counts).sum() / class_count
