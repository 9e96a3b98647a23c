"""Multi-view consistency: Eq. 6 to 13. Logits are float32, of shape (images, classes)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class PseudoLabels(NamedTuple):
    labels: Tensor
    is_confident: Tensor


def compute_pseudo_labels(logits: Tensor, threshold: float) -> PseudoLabels:
    confidence, labels = logits.detach().softmax(dim=1).max(dim=1)
    return PseudoLabels(labels, confidence >= threshold)


def adjust_logits(logits: Tensor, bank: Tensor, factor: float) -> Tensor:
    """Eq. 8, and with a negative factor Eq. 6."""
    return logits + factor * bank.clamp_min(1e-12).log()


def compute_pseudo_label_loss(strong: Tensor, targets: PseudoLabels) -> Tensor:
    """Eq. 9. The mean is over the whole batch, confident or not."""
    losses = functional.cross_entropy(strong, targets.labels, reduction="none")
    return (losses * targets.is_confident).mean()


def sample_negative_labels(weak: Tensor, count: int, with_replacement: bool) -> Tensor:
    """Eq. 10 and 11: a mask of `count` classes for each image, never the predicted one.

    The released code samples `with_replacement`, so it marks fewer classes.
    """
    image_count, class_count = weak.shape
    if with_replacement:
        offsets = torch.randint(class_count - 1, (image_count, count), device=weak.device)
    else:
        offsets = torch.rand(image_count, class_count - 1, device=weak.device).topk(count).indices
    labels = (weak.argmax(dim=1, keepdim=True) + 1 + offsets) % class_count
    return torch.zeros_like(weak, dtype=torch.bool).scatter(1, labels, True)


def compute_log_complement(logits: Tensor) -> Tensor:
    """log(1 - p), which stays finite where p rounds to 1. Only the top class's p can."""
    top = torch.zeros_like(logits, dtype=torch.bool).scatter(1, logits.argmax(1, True), True)
    others = logits.masked_fill(top, -torch.inf).logsumexp(1, True) - logits.logsumexp(1, True)
    return torch.where(top, others, torch.log1p(-logits.softmax(dim=1).masked_fill(top, 0)))


def compute_negative_loss(strong: Tensor, mask: Tensor) -> Tensor:
    """Eq. 12, as a mean over each image's negatives, like the released code."""
    return -((compute_log_complement(strong) * mask).sum(dim=1) / mask.sum(dim=1)).mean()


def compute_consistency_loss(first: Tensor, second: Tensor) -> Tensor:
    """Eq. 13, as a mean over images and classes, like the released code."""
    return functional.mse_loss(first.softmax(dim=1), second.softmax(dim=1))
