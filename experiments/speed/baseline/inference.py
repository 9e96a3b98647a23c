"""Prediction by a float32 timm loop, and review by scikit-learn's t-SNE."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from experiments.config.backbones import VISION_LANGUAGE_REPOSITORIES
from experiments.speed.baseline.training import TO_TENSOR, WORKER_COUNT
from experiments.speed.timer import DEVICE

BATCH_SIZE = 32


class MultiSizeTransform:
    def __init__(self, sizes: list[int]) -> None:
        self.sizes = [transforms.Compose([transforms.Resize((s, s)), *TO_TENSOR]) for s in sizes]

    def __call__(self, image: Image.Image) -> list[Tensor]:
        return [transform(image) for transform in self.sizes]


@torch.no_grad()
def time_prediction(directory: str, backbones: list[tuple[str, int]], pretrained: bool) -> float:
    """Return the seconds, without the imports."""
    start_time, networks = time.monotonic(), []
    for name, size in backbones:
        options: dict[str, Any] = {"img_size": size} if name.startswith("vit") else {}
        if repository := VISION_LANGUAGE_REPOSITORIES.get(name):  # The file that reshift caches.
            file = {"hf_hub_id": repository, "hf_hub_filename": "open_clip_model.safetensors"}
            options["pretrained_cfg_overlay"] = file
        network = timm.create_model(name, pretrained, num_classes=0, **options)
        networks.append(network.to(DEVICE).eval())
    images = ImageFolder(directory, MultiSizeTransform([size for _, size in backbones]))
    head, labels = torch.nn.LazyLinear(len(images.classes)).to(DEVICE), []
    for batch, _ in DataLoader(images, BATCH_SIZE, num_workers=WORKER_COUNT):
        features = [network(x.to(DEVICE)) for network, x in zip(networks, batch, strict=True)]
        labels += head(torch.cat(features, dim=1)).argmax(dim=1).tolist()
    return time.monotonic() - start_time


def time_review(directories: dict[str, str], round_count: int) -> float:
    """Rounds share no work, so one is timed and multiplied."""
    from sklearn.manifold import TSNE  # Its import must not count toward prediction's time.

    files = [file for directory in directories.values() for file in Path(directory).glob("*/*")]
    pixels = np.stack([np.asarray(Image.open(file), np.float32).ravel() for file in files])
    start_time = time.monotonic()
    TSNE(n_jobs=-1).fit_transform(pixels)
    return round_count * (time.monotonic() - start_time)
