"""Linear layers in 8-bit integers, which a CPU without bf16 multiplies twice as fast."""

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from datamodules.errors import InputError
from experiments.hardware import has_fast_int8

MAX_ACTIVATION = 255
MAX_WEIGHT = 63  # AVX2 adds pairs of products in 16 bits, which full 8-bit weights overflow.
# Quantisation error is largest in a network's first block, and narrow layers gain nothing.
FLOAT_LAYER_COUNT, MIN_FEATURE_DIM, BLOCK_SIZE = 4, 128, 64


class Int8Linear(nn.Module):
    """Per-token quantisation, so that an outlier affects no other token or image.

    Blocks of input channels are first rotated, which spreads an outlier channel over its block.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # Some timm models read these directly.
        signs = np.random.default_rng(0).choice([-1, 1], (BLOCK_SIZE, 1))
        self._rotation = torch.tensor(signs * hadamard(BLOCK_SIZE) / BLOCK_SIZE**0.5).float()
        weight = self._rotate(layer.weight.detach())
        self._scales = weight.abs().amax(dim=1).clamp_min(1e-12) / MAX_WEIGHT
        quantised = (weight / self._scales[:, None]).round()
        self._packed = torch.ops.onednn.qlinear_prepack(quantised.to(torch.int8), None)
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._sums = quantised.sum(dim=1) * self._scales
        self._bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def _rotate(self, values: Tensor) -> Tensor:
        return (values.reshape(-1, BLOCK_SIZE) @ self._rotation).view(-1, values.shape[-1])

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = self._rotate(inputs)
        low, high = tokens.amin(dim=1, keepdim=True), tokens.amax(dim=1, keepdim=True)
        scale = (high - low).clamp_min(1e-12) / MAX_ACTIVATION
        quantised = tokens.sub_(low).div_(scale).add_(0.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            *(quantised, 1.0, 0),  # The inputs, with their scale and zero point.
            *(self._packed, self._scales, self._zero_points),
            *(None, 1.0, 0, torch.float32, "none", [], ""),  # No bias, rounding or activation.
        )
        torch.addcmul(self._bias, products, scale, out=products).addcmul_(low, self._sums)
        return products.view(*inputs.shape[:-1], -1)


def quantise_linear_layers(network: nn.Module) -> None:
    if not has_fast_int8():
        raise InputError("int8 needs an x86 CPU with AVX2. Use --precision 32, with a new --out.")
    layers = [(name, m) for name, m in network.named_modules() if type(m) is nn.Linear]
    for name, layer in layers[FLOAT_LAYER_COUNT:]:
        if min(layer.weight.shape) >= MIN_FEATURE_DIM and layer.in_features % BLOCK_SIZE == 0:
            network.set_submodule(name, Int8Linear(layer))
