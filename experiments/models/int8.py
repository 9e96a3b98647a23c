"""Linear layers in 8-bit integers, which an x86 CPU multiplies twice as fast as any float."""

import torch
from torch import Tensor, nn

from datamodules.errors import InputError
from experiments.hardware import has_fast_int8

ZERO_POINT = 128
MAX_ACTIVATION = 126  # bf16's rounding can add one.
MAX_WEIGHT = 63  # AVX2 adds pairs of products in 16 bits, which full 8-bit weights overflow.
FLOAT_LAYER_COUNT = 4  # Quantisation error is largest in a network's first block.
MIN_FEATURE_DIM = 128  # Narrower layers gain nothing.
BLOCK_SIZE = 64


def create_rotation() -> Tensor:
    """Return a Hadamard matrix with random signs, scaled to be orthogonal."""
    matrix = torch.ones(1, 1)
    while len(matrix) < BLOCK_SIZE:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    signs = 2 * torch.randint(2, (BLOCK_SIZE,), generator=torch.Generator().manual_seed(0)) - 1
    return matrix * signs / BLOCK_SIZE**0.5


class Int8Linear(nn.Module):
    """Per-token quantisation, so that an outlier affects no other token or image.

    Blocks of input channels are first rotated, which spreads an outlier channel over its block.
    Inputs and outputs have the type `dtype`.
    """

    def __init__(self, layer: nn.Linear, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        # Some timm models read these directly. As plain attributes, they are never copied or cast.
        self.weight = layer.weight.detach()
        self.bias = torch.zeros(len(self.weight)) if layer.bias is None else layer.bias.detach()
        self.bias = self.bias.to(dtype)
        self._rotation = create_rotation().to(dtype)  # Its entries are exact in bf16.
        weight = _rotate_blocks(self.weight.to(dtype), self._rotation)
        scales = _compute_scales(weight, MAX_WEIGHT)
        quantised = weight.div_(scales).round_().to(torch.int8)
        self._scales = scales.flatten().float()
        self._packed = torch.ops.onednn.qlinear_prepack(quantised, None)
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = _rotate_blocks(inputs, self._rotation)
        scales = _compute_scales(tokens, MAX_ACTIVATION)
        quantised = tokens.div_(scales).round_().to(torch.int8).view(torch.uint8).add_(ZERO_POINT)
        products = torch.ops.onednn.qlinear_pointwise(
            *(quantised, 1.0, ZERO_POINT),  # The inputs, with their scale and zero point.
            *(self._packed, self._scales, self._zero_points),
            *(None, 1.0, 0, inputs.dtype, "none", [], ""),  # No bias, rounding or activation.
        )
        return torch.addcmul(self.bias, products, scales, out=products).view(*inputs.shape[:-1], -1)


def _rotate_blocks(values: Tensor, rotation: Tensor) -> Tensor:
    """oneDNN is twice as fast as torch's default library at such narrow products."""
    blocks = values.reshape(-1, BLOCK_SIZE)
    rotated = torch.ops.mkldnn._linear_pointwise(blocks, rotation, None, "none", [], "")
    return rotated.view(-1, values.shape[-1])


def _compute_scales(rows: Tensor, max_value: int) -> Tensor:
    magnitudes = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
    return magnitudes.clamp_min(1e-12) / max_value


def quantise_linear_layers(
    network: nn.Module, dtype: torch.dtype, float_layer_count: int = FLOAT_LAYER_COUNT
) -> None:
    if not has_fast_int8():
        raise InputError("int8 needs an x86 CPU with AVX2. Use --precision 32, with a new --out.")
    layers = [(name, m) for name, m in network.named_modules() if type(m) is nn.Linear]
    for name, layer in layers[float_layer_count:]:
        if min(layer.weight.shape) >= MIN_FEATURE_DIM and layer.in_features % BLOCK_SIZE == 0:
            network.set_submodule(name, Int8Linear(layer, dtype))
