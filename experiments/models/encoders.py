"""Encoders: a backbone with its preprocessing, from pixel values in [0, 255] to features."""

from typing import Any

import torch
from timm.models import ResNet, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from datamodules.errors import InputError
from datamodules.transforms.preprocessing import preprocess_images
from experiments.config.backbones import BackboneSpec
from experiments.config.schema import RunConfig
from experiments.hardware import select_accelerator
from experiments.models.backbones import SkipWeightInit, create_backbone, find_initial_weights
from experiments.models.precision import is_winograd_faster
from experiments.models.winograd import use_winograd

FEATURE_VERSION = 3  # Part of the feature cache key. Increment it when FrozenEncoder changes.


class Encoder(nn.Module):
    def __init__(self, backbone: Any, size: int) -> None:
        super().__init__()
        self.size, self.backbone = size, backbone.to(memory_format=torch.channels_last)
        self.feature_dim: int = getattr(backbone, "head_hidden_size", None) or backbone.num_features
        mean, std = (255 * torch.tensor(backbone.pretrained_cfg[name]) for name in ("mean", "std"))
        self.mean, self.std = nn.Buffer(mean.view(1, -1, 1, 1)), nn.Buffer(std.view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        try:
            return self.extract_features(preprocess_images(images, self.size, self.mean, self.std))
        except RuntimeError as error:  # timm states no minimum size, and torch names only a layer.
            if "too small" in str(error) or "greater than actual input size" in str(error):
                hint = "Increase --image-size, or the SIDE in NAME@SIDE."
                raise InputError(f"{self.size} px is too small for this backbone. {hint}") from None
            raise

    def extract_features(self, images: Tensor) -> Tensor:
        return self.backbone(images)


class FrozenEncoder(Encoder):
    """Returns a unit vector, and for a transformer a second one: the mean of its patch tokens."""

    def __init__(self, backbone: Any, size: int) -> None:
        super().__init__(backbone, size)
        self.has_patches = isinstance(backbone, VisionTransformer) and backbone.has_class_token
        self.feature_dims = [self.feature_dim, *[backbone.num_features] * self.has_patches]
        self.eval().requires_grad_(False)

    def extract_features(self, images: Tensor) -> Tensor:
        tokens = self.backbone.forward_features(images.to(next(self.backbone.parameters()).dtype))
        parts = [self.backbone.forward_head(tokens, pre_logits=True)]
        if self.has_patches:
            parts.append(tokens[:, self.backbone.num_prefix_tokens :].mean(dim=1))
        return torch.cat([functional.normalize(part.float()) for part in parts], dim=1)


class ConcatEncoder(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([encoder(images) for encoder in self], dim=1)


def load_frozen_encoder(spec: BackboneSpec, state: dict[str, Tensor]) -> FrozenEncoder:
    with SkipWeightInit():
        backbone = create_backbone(spec)
    backbone.load_state_dict(state)
    return FrozenEncoder(backbone, spec.size)


def create_trainable_encoder(config: RunConfig) -> Encoder:
    (spec,) = config.backbones
    backbone = create_backbone(spec, find_initial_weights(spec, config))
    swap_stem_relu_and_pool(backbone)
    if config.compile:
        backbone.compile()  # In place, so that checkpoints keep their keys.
    elif config.precision == "32" and select_accelerator(config.accelerator) == "cpu":
        use_winograd(backbone, condition=is_winograd_faster)
    return Encoder(backbone, spec.size)


def swap_stem_relu_and_pool(network: Any) -> None:
    """The two commute, and a ResNet's largest ReLU then has a quarter of the inputs."""
    stem = isinstance(network, ResNet) and (type(network.act1), type(network.maxpool))
    if stem == (nn.ReLU, nn.MaxPool2d):
        network.act1, network.maxpool = network.maxpool, network.act1
