"""Running state. Each update first gathers from all ranks, so that all copies stay equal."""

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional


def all_gather_tensor(values: Tensor) -> Tensor:
    if not (distributed.is_available() and distributed.is_initialized()):
        return values
    gathered = [torch.empty_like(values) for _ in range(distributed.get_world_size())]
    distributed.all_gather(gathered, values.contiguous())
    return torch.cat(gathered)


def _encode_one_hot(labels: Tensor, class_count: int) -> Tensor:
    """The label -1 gives a row of zeros."""
    return labels[:, None] == torch.arange(class_count, device=labels.device)


class ConfidenceBank(nn.Module):
    """Eq. 5: an exponential moving average of the weak views' class probabilities."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.values = nn.Buffer(torch.full((class_count,), 1 / class_count))

    @torch.no_grad()
    def update(self, probabilities: Tensor, momentum: float) -> None:
        self.values.lerp_(all_gather_tensor(probabilities).mean(dim=0), 1 - momentum)


class Prototypes(nn.Module):
    """Eq. 14, at unit length. A class's row is zero until the class is first predicted."""

    ZERO_MOMENTUM_STEPS = 19  # As in the released code, the first steps' features are discarded.

    def __init__(self, class_count: int, feature_dim: int) -> None:
        super().__init__()
        self.values = nn.Buffer(torch.zeros(class_count, feature_dim))

    @torch.no_grad()
    def update(self, features: Tensor, labels: Tensor, momentum: float, step: Tensor) -> None:
        """Features with the label -1 are ignored."""
        one_hot = _encode_one_hot(all_gather_tensor(labels), len(self.values)).T.float()
        counts = one_hot.sum(dim=1, keepdim=True)
        means = one_hot @ all_gather_tensor(features) / counts.clamp_min(1)
        weight = 1 - momentum * (step >= self.ZERO_MOMENTUM_STEPS)
        updated = functional.normalize(self.values.lerp(means, weight))
        self.values.copy_(updated.where(counts > 0, self.values))


class SourceBank(nn.Module):
    """A FIFO queue of reliable source features for each class."""

    def __init__(self, class_count: int, feature_dim: int, size: int) -> None:
        super().__init__()
        self.size = size
        # Ignored features go to a spare last slot: boolean indexing would synchronise the GPU.
        self.queues = nn.Buffer(torch.zeros(class_count, size + 1, feature_dim))
        self.counts = nn.Buffer(torch.zeros(class_count, dtype=torch.long))  # Ever enqueued.

    def get_sums_and_sizes(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        return self.queues[labels, : self.size].sum(dim=1), self.counts[labels].clamp_max(self.size)

    @torch.no_grad()
    def update(self, features: Tensor, labels: Tensor) -> None:
        """Features with the label -1 are ignored."""
        labels = all_gather_tensor(labels)
        one_hot = _encode_one_hot(labels, len(self.counts))
        counts, offsets = one_hot.sum(dim=0), (one_hot.cumsum(dim=0) * one_hot).sum(dim=1) - 1
        mask = (labels >= 0) & (counts[labels] - offsets <= self.size)
        slots = ((self.counts[labels] + offsets) % self.size).where(mask, self.size)
        self.queues[labels, slots] = all_gather_tensor(features) * mask[:, None]
        self.counts.add_(counts)


class TargetCentroids(nn.Module):
    """SLA's mean feature for each predicted class, over the whole pool."""

    def __init__(self, class_count: int, feature_dim: int) -> None:
        super().__init__()
        self.values = nn.Buffer(torch.zeros(class_count, feature_dim))
        self.last_complete_assignment = torch.tensor([-1])  # Not a buffer: it has the pool's size.

    def get_extra_state(self) -> Tensor:
        return self.last_complete_assignment

    def set_extra_state(self, state: Tensor) -> None:
        self.last_complete_assignment = state

    @torch.no_grad()
    def update(self, features: Tensor, predicted: Tensor) -> None:
        """An empty class keeps its members from the last assignment that covered every class."""
        one_hot = _encode_one_hot(predicted, len(self.values))
        present = one_hot.any(dim=0)
        assignment = predicted.where(present.all(), self.last_complete_assignment.to(predicted))
        self.last_complete_assignment = assignment
        weights = one_hot.where(present, _encode_one_hot(assignment, len(self.values))).T.float()
        self.values.copy_(weights @ features / weights.sum(dim=1, keepdim=True).clamp_min(1))
