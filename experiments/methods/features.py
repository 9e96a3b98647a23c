"""The frozen backbones of a run, whose weights are loaded only on a feature cache miss."""

import hashlib
from functools import cache
from importlib.metadata import version
from itertools import accumulate

import torch
from torch import Tensor

from datamodules.base import AdaptationDataModule
from datamodules.features import FeatureDataModule
from datamodules.io.feature_cache import FeatureExtractorSpec
from datamodules.io.storage import hash_file
from experiments.config.backbones import BackboneSpec
from experiments.config.schema import INT8_PRECISIONS, RunConfig
from experiments.hardware import get_worker_batch_size, select_accelerator
from experiments.models.backbones import create_backbone, find_initial_weights
from experiments.models.encoders import (
    FEATURE_VERSION,
    ConcatEncoder,
    FrozenEncoder,
    load_frozen_encoder,
)
from experiments.models.hub import parse_pins
from experiments.models.precision import cast_frozen_network


class FeatureExtractor:
    """`fine_tuned` has the weights of a further backbone, which comes last."""

    def __init__(self, config: RunConfig, fine_tuned: dict[str, Tensor] | None = None) -> None:
        self.specs = config.backbones + [config.fine_tune_spec] * bool(fine_tuned)
        self.fine_tuned = fine_tuned
        self.config, self.uses_hub_weights = config, config.pretrained and config.weights is None
        with torch.device("meta"):
            encoders = [FrozenEncoder(create_backbone(s), s.size) for s in self.specs]
        self.feature_dims = [dim for encoder in encoders for dim in encoder.feature_dims]
        ends = [0, *accumulate(sum(encoder.feature_dims) for encoder in encoders)]
        self.columns = list(map(slice, ends, ends[1:]))

    def create_datamodule(self, images: AdaptationDataModule) -> FeatureDataModule:
        return FeatureDataModule(images, self.columns, self._create_spec)

    def create_encoder_to_save(self) -> ConcatEncoder | None:
        """Return None if the weights can be downloaded again."""
        specs = self.config.backbones
        return None if self.uses_hub_weights else ConcatEncoder(map(self._create_encoder, specs))

    def _create_spec(self, index: int, device: torch.device | None) -> FeatureExtractorSpec:
        config, spec = self.config, self.specs[index]
        state = self.fine_tuned if index == len(config.backbones) else None
        device = device or torch.device(select_accelerator(config.accelerator))
        device = torch.device("cpu") if config.precision in INT8_PRECISIONS else device

        @cache
        def load_network() -> FrozenEncoder:
            encoder = load_frozen_encoder(spec, state) if state else self._create_encoder(spec)
            cast_frozen_network(encoder.backbone, config.precision, device)
            return encoder.to(device)

        weights = f"seed {config.seed}, torch {version('torch')}, timm {version('timm')}"
        if state:
            weights = hashlib.sha256(
                b"".join(t.numpy().tobytes() for t in state.values())
            ).hexdigest()
        elif config.weights:
            weights = hash_file(config.weights)
        elif config.pretrained:
            weights = parse_pins(config.weight_pins)[spec.name].sha256
        key = repr((FEATURE_VERSION, *spec, config.precision, weights))
        batch_size = get_worker_batch_size(spec.size, device)
        return FeatureExtractorSpec(key, load_network, device, batch_size)

    def _create_encoder(self, spec: BackboneSpec) -> FrozenEncoder:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.config.seed)
            weights = find_initial_weights(spec, self.config)
            backbone = create_backbone(spec, weights, is_mapped=self.uses_hub_weights)
        return FrozenEncoder(backbone, spec.size)
