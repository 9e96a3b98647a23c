import torch
from torch import Tensor
from torchmetrics import Metric


class ClassBalance(Metric):
    """The perplexity of the label distribution over C: 1 if uniform, and 1/C for a single class."""

    counts: Tensor

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(class_count), dist_reduce_fx="sum")

    def update(self, labels: Tensor) -> None:
        self.counts.index_add_(0, labels, torch.ones_like(labels, dtype=self.counts.dtype))

    def compute(self) -> Tensor:
        return torch.special.entr(self.counts / self.counts.sum()).sum().exp() / len(self.counts)
