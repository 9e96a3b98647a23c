"""Losses of the baselines. MuVo's released code also trains those of CDAC and SLA."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

PAIRWISE_TOP_K = 5
SLA_INVERSE_TEMPERATURE = 0.6
SLA_FEATURE_NORM = 20


def reverse_gradient(values: Tensor, coefficient: Tensor | float = 1) -> Tensor:
    return values.detach() + coefficient * (values.detach() - values)


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Zero if `mask` selects nothing."""
    return (values * mask).sum() / mask.sum().clamp_min(1)


def compute_kl_divergences(reference: Tensor, logits: Tensor) -> Tensor:
    """KL(softmax(reference) || softmax(logits)) for each row. `reference` gets no gradient."""
    pair = logits.log_softmax(dim=1), reference.detach().log_softmax(dim=1)
    return functional.kl_div(*pair, reduction="none", log_target=True).sum(dim=1)


def compute_squared_mmd(
    first: Tensor, second: Tensor, bandwidths: Sequence[float], is_relative: bool = False
) -> Tensor:
    """The biased estimator, with the kernel sum(exp(-|a - b|^2 / bandwidth)).

    If `is_relative`, the unit of `bandwidths` is the mean squared distance between distinct rows.
    """
    rows, count = torch.cat([first, second]), len(first)
    squares = (rows[:, None] - rows).square().sum(dim=2)
    if is_relative:
        squares = squares / (squares.detach().sum() / (len(rows) * (len(rows) - 1))).clamp_min(
            1e-12
        )
    kernel = torch.stack([torch.exp(-squares / bandwidth) for bandwidth in bandwidths]).sum(dim=0)
    within = kernel[:count, :count].mean() + kernel[count:, count:].mean()
    return within - 2 * kernel[:count, count:].mean()


def compute_entropies(logits: Tensor) -> Tensor:
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1)


def compute_entropy(logits: Tensor) -> Tensor:
    return compute_entropies(logits).mean()


def compute_pairwise_targets(features: Tensor) -> Tensor:
    """Return CDAC's (n, n) mask of the image pairs that have the same top-k feature indices."""
    top = features.topk(min(PAIRWISE_TOP_K, features.shape[1])).indices.sort().values
    return (top[:, None] == top).all(dim=2)


def compute_clustering_loss(weak: Tensor, strong: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy between `targets` and the probability that two images share a class."""
    agreement = weak.softmax(dim=1) @ strong.softmax(dim=1).T
    likelihood = torch.where(targets, agreement, 1 - agreement)
    return -(likelihood.clamp_min(0) + 1e-7).log().mean()


def compute_sla_soft_labels(features: Tensor, centroids: Tensor) -> Tensor:
    """SLA's soft labels for source images, from their distances to the target's class centroids."""
    distances = SLA_FEATURE_NORM * torch.cdist(features.detach(), centroids)
    return (-SLA_INVERSE_TEMPERATURE * distances).softmax(dim=1)
