"""Input preprocessing, shared by training and deployment."""

import torch
from torch import Tensor
from torch.nn import functional

CPU_PIXELS_PER_BATCH, GPU_PIXELS_PER_BATCH = 2**18, 2**23


def get_inference_batch_size(image_size: int, device: torch.device) -> int:
    pixel_count = CPU_PIXELS_PER_BATCH if device.type == "cpu" else GPU_PIXELS_PER_BATCH
    return max(pixel_count // image_size**2, 1)


def preprocess_images(images: Tensor, size: int, mean: Tensor, std: Tensor) -> Tensor:
    """Resize (n, 3, s, s) images and normalise them. All arguments use the range 0 to 255."""
    if images.shape[-1] != size:
        antialias = images.shape[-1] > size
        images = functional.interpolate(images.float(), size, mode="bilinear", antialias=antialias)
    # Broadcast over whole pixel rows: arithmetic over three channels alone is not vectorised.
    floats = images.to(torch.float32, memory_format=torch.channels_last, copy=True)
    mean, std = (values.flatten().repeat(size) for values in (mean, std))
    rows = floats.movedim(1, -1).flatten(2).sub_(mean).div_(std)
    return rows.unflatten(2, (size, 3)).movedim(-1, 1)
