"""The decoder's resizing and padding, as ONNX-exportable operations for any input size."""

import torch
from torch import Tensor

from datamodules.io.decoding import DecodeOptions


def resize_and_pad(images: Tensor, options: DecodeOptions) -> Tensor:
    """From (n, height, width, 3) to (n, 3, size, size), both with values from 0 to 255."""
    size = options.size
    rows, columns = (torch.arange(side, dtype=torch.float64) for side in images.shape[1:3])
    longer = torch.maximum(rows.max(), columns.max()) + 1
    axes = (_compute_axis_weights(positions, longer, options) for positions in (rows, columns))
    weights, inside, ends = zip(*axes, strict=True)
    # Pillow resizes the rows and then the columns, and rounds after each.
    horizontal = (images.permute(0, 3, 1, 2).float() @ weights[1].T + 0.5).floor()
    resized = (weights[0] @ horizontal + 0.5).floor()
    if options.fit == "squash":
        return resized
    border = torch.cat([(ends[0] @ resized).flatten(2), (ends[1] @ resized.mT).flatten(2)], dim=2)
    is_image = torch.cat([inside[1], inside[1], inside[0], inside[0]])
    ordered = border.where(is_image, -1.0).topk(4 * size).values
    middle = ordered.index_select(2, is_image.long().sum() // 2 - torch.arange(2))
    fill = middle.mean(dim=2).floor()[:, :, None, None]
    return resized.where(inside[0][:, None] & inside[1], fill)


def _compute_axis_weights(
    positions: Tensor, longer: Tensor, options: DecodeOptions
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the bilinear weights, the mask of non-padding pixels, and its one-hot endpoints."""
    size, length = options.size, positions.max() + 1
    reference = length if options.fit == "squash" else longer
    count = (length * (torch.tensor(size, dtype=torch.float64) / reference)).round().clamp_min(1)
    indices = torch.arange(size, dtype=torch.float64) - ((size - count) / 2).floor()
    step = length / count
    distances = (positions + 0.5 - (indices[:, None] + 0.5) * step).abs() / step.clamp_min(1)
    weights = (1 - distances).clamp_min(0)
    weights = weights / weights.sum(dim=1, keepdim=True).clamp_min(1e-9)
    ends = torch.stack([indices == 0, indices == count - 1])
    return weights.float(), (indices >= 0) & (indices < count), ends.float()
