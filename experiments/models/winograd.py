"""3x3 convolutions by Winograd's F(4x4, 3x3), after Lavin and Gray (2016).

It needs a quarter of the multiplications, and torch has no such kernel for training on a CPU.
A tile is transformed to 36 points, and at each point the convolution is one matrix product.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE, TILE_SIZE = 4, 6  # A tile of 6x6 inputs gives 4x4 outputs.
TILES_PER_CHUNK = 256  # Keeps intermediate results in the CPU cache.
# Below these, the transforms or the tile padding cancel the saving.
MIN_CHANNELS, MIN_TILES, MIN_PIXELS_PER_TILE = 64, 32, 8


def _expand_to_2d(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


# fmt: off
INPUT_TRANSFORM = _expand_to_2d([
    [4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1],
])
FILTER_TRANSFORM = _expand_to_2d([
    [1 / 4, 0, 0], [-1 / 6, -1 / 6, -1 / 6], [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6], [1 / 24, -1 / 12, 1 / 6], [0, 0, 1],
])
OUTPUT_TRANSFORM = _expand_to_2d([
    [1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1],
])
# fmt: on


def _view_tiles(images: Tensor, size: int) -> Tensor:
    """View (n, height, width, channels) as (n, tile row, tile column, size, size, channels)."""
    return images.unfold(1, size, STRIDE).unfold(2, size, STRIDE).movedim(3, -1)


def _pad_images(images: Tensor, margin: int) -> Tensor:
    """Pad to a multiple of STRIDE, plus `margin` on every side."""
    below, right = (margin + -side % STRIDE for side in images.shape[1:3])
    widths = (0, 0, margin, right, margin, below)
    return functional.pad(images, widths) if any(widths) else images


def _apply_transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Return (tiles, points, channels). Many small products parallelise better than a thin one."""
    tiles = tiles.reshape(-1, matrix.shape[1], tiles.shape[-1])
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)


def _to_points(matrix: Tensor, tiles: Tensor) -> Tensor:
    return _apply_transform(matrix, tiles).transpose(0, 1)


def _from_points(matrix: Tensor, points: Tensor) -> Tensor:
    return _apply_transform(matrix, points.transpose(0, 1))


def _transform_filters(weight: Tensor) -> Tensor:
    return _to_points(FILTER_TRANSFORM, weight.movedim(1, -1))


def _count_tiles(images: Tensor) -> int:
    return -(-images.shape[1] // STRIDE) * -(-images.shape[2] // STRIDE)


def _split_chunks(*batches: Tensor) -> Iterator[tuple[Tensor, ...]]:
    size = max(TILES_PER_CHUNK // _count_tiles(batches[0]), 1)
    return zip(*(batch.split(size) for batch in batches), strict=True)


class WinogradConvFunction(torch.autograd.Function):
    """Takes images of shape (n, height, width, channels)."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(images, weight)
        count, height, width, _ = images.shape
        filters = _transform_filters(weight).mT
        outputs = images.new_empty(count, height, width, len(weight))
        for chunk, output in _split_chunks(images, outputs):
            input_tiles = _view_tiles(_pad_images(chunk, 1), TILE_SIZE)
            products = _to_points(INPUT_TRANSFORM, input_tiles) @ filters
            padded = _pad_images(output, 0)
            tiles = _view_tiles(padded, STRIDE)
            tiles.copy_(_from_points(OUTPUT_TRANSFORM, products).view(tiles.shape))
            if padded is not output:
                output.copy_(padded[:, :height, :width])
        return outputs

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        images, weight = context.saved_tensors
        _, height, width, _ = images.shape
        filters = _transform_filters(weight)
        grad_input, grad_filters = torch.empty_like(images), filters.new_zeros(filters.shape)
        for chunk, grad, output in _split_chunks(images, grad_output, grad_input):
            output_tiles = _view_tiles(_pad_images(grad, 0), STRIDE)
            grad_products = _to_points(OUTPUT_TRANSFORM.T, output_tiles)
            padded = _pad_images(chunk, 1)
            tiles = _view_tiles(padded, TILE_SIZE)
            grad_filters.baddbmm_(grad_products.mT, _to_points(INPUT_TRANSFORM, tiles))
            grad_tiles = _from_points(INPUT_TRANSFORM.T, grad_products @ filters).view(tiles.shape)
            padded.zero_()
            # Tiles overlap, so they are added as four non-overlapping blocks.
            for rows in (slice(STRIDE), slice(STRIDE, None)):
                for columns in (slice(STRIDE), slice(STRIDE, None)):
                    tiles[..., rows, columns, :].add_(grad_tiles[..., rows, columns, :])
            output.copy_(padded[:, 1 : height + 1, 1 : width + 1])
        grad_weight = _from_points(FILTER_TRANSFORM.T, grad_filters)
        return grad_input, grad_weight.unflatten(1, (3, 3)).movedim(-1, 1)


class WinogradConv2d(nn.Conv2d):
    def forward(self, inputs: Tensor) -> Tensor:
        images = inputs.movedim(1, -1)
        tiles, pixels = _count_tiles(images), inputs.shape[2] * inputs.shape[3]
        if len(images) * tiles < MIN_TILES or pixels < MIN_PIXELS_PER_TILE * tiles:
            return super().forward(inputs)
        outputs: Tensor = WinogradConvFunction.apply(images, self.weight)
        if self.bias is not None:
            outputs = outputs + self.bias
        return outputs.movedim(-1, 1)


def use_winograd(network: nn.Module, condition: Callable[[], bool] = lambda: True) -> None:
    """In place, so that checkpoints keep their keys. `condition` is called only for wide layers."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and layer.kernel_size == (3, 3)
            and layer.stride == layer.padding == layer.dilation == (1, 1)
            and (layer.groups, layer.padding_mode) == (1, "zeros")
            and min(layer.weight.shape[:2]) >= MIN_CHANNELS
            and condition()
        ):
            layer.__class__ = WinogradConv2d
