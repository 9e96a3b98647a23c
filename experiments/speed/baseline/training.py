"""Training as in the public code: float32, five passes, two updates, and Pillow for each image.

It leaves out the banks and their loops over classes, which favours it.
"""

import os
from collections.abc import Iterator
from typing import Any

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

from experiments.speed.timer import DEVICE, measure_call_time, measure_step_time

BATCH_SIZE, WORKER_COUNT = 24, min(os.cpu_count() or 1, 8)
TO_TENSOR = [transforms.ToTensor(), transforms.Normalize([0.45] * 3, [0.225] * 3)]


class MultiViewTransform:
    """A weak view, and `strong_count` strong views."""

    def __init__(self, size: int, strong_count: int) -> None:
        stored = size * 256 // 224
        start = [transforms.Resize((stored, stored)), transforms.RandomHorizontalFlip()]
        start.append(transforms.RandomCrop(size))
        # Two operations, each half of the time.
        augment = [transforms.RandomApply([transforms.RandAugment(1, 10)], 0.5)] * 2
        self.views = [transforms.Compose(start + TO_TENSOR)]
        self.views += [transforms.Compose(start + augment + TO_TENSOR)] * strong_count

    def __call__(self, image: Image.Image) -> list[Tensor]:
        return [view(image) for view in self.views]


def iterate_batches(directories: dict[str, str], size: int, worker_count: int) -> Iterator[Any]:
    loaders = []
    for split, strong_count in (("source", 0), ("labels", 0), ("target", 2)):
        images = ImageFolder(directories[split], MultiViewTransform(size, strong_count))
        sampler = RandomSampler(images, replacement=True, num_samples=10**9)
        loaders.append(DataLoader(images, BATCH_SIZE, sampler=sampler, num_workers=worker_count))
    return zip(*loaders, strict=True)


def time_loader(directories: dict[str, str], size: int) -> float:
    torch.set_num_threads(1)
    stream = iterate_batches(directories, size, worker_count=0)
    return measure_call_time(lambda _: next(stream))


def time_step(directories: dict[str, str], backbone: str, size: int) -> float:
    network = timm.create_model(backbone, num_classes=512).to(DEVICE)
    classifier = nn.Linear(512, len(ImageFolder(directories["source"]).classes), False).to(DEVICE)
    weights = [*network.parameters(), *classifier.parameters()]
    optimiser = torch.optim.SGD(weights, 1e-3, 0.9, weight_decay=5e-4, nesterov=True)

    def compute_logits(images: Tensor) -> Tensor:
        return classifier(functional.normalize(network(images.to(DEVICE))) / 0.05)

    def step_optimizer(loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    def train() -> None:
        for *labelled, (views, _) in iterate_batches(directories, size, WORKER_COUNT):
            losses = [cross_entropy(compute_logits(x), y.to(DEVICE)) for (x,), y in labelled]
            step_optimizer(torch.stack(losses).mean())
            weak, first, second = (compute_logits(view).softmax(dim=1) for view in views)
            confidence, labels = weak.detach().max(dim=1)
            nll = functional.nll_loss(first.log(), labels, reduction="none")
            clustering = -(1 - weak @ second.T + 1e-7).log().mean()
            consistency = 30 * functional.mse_loss(first, second)
            step_optimizer((nll * (confidence >= 0.95)).mean() + consistency + clustering)

    return measure_step_time(train, updates=2)
