"""`make orientation`: train the orientation network on renders, and write its ONNX file."""

from collections.abc import Iterator
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from blender.runtime import build_scene_command
from blender.sprites import SPRITE_SIZE, create_pose, render_sprites
from datamodules.io.storage import get_cache_directory
from datamodules.transforms.affine import apply_affine
from experiments.deploy.serialisation import serialise_program
from experiments.particles import orientation
from experiments.particles.detection import (
    DetectorSettings,
    compute_difference,
    crop_particle,
    detect_particles,
)

LIGHT_COUNT, POSES_PER_LIGHT, CROPS_PER_RENDER = 120, 49, 6
EPOCH_COUNT, BATCH_SIZE, TARGET_CONCENTRATION = 12, 128, 200


def iterate_examples(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
    """Yield crops with their shape and direction. Like real ones, they come from the detector."""
    poses = []
    for light in rng.uniform([0, 0], [360, 45], (LIGHT_COUNT, 2)).tolist():
        for shape in rng.choice(orientation.SHAPES, POSES_PER_LIGHT).tolist():
            aspect = (
                np.exp(rng.uniform(-0.7, 1.3)) if shape == "cylinder" and rng.random() < 0.5 else 1
            )
            poses.append(create_pose(shape, Rotation.random(None, rng), *light, float(aspect)))
    sprites = render_sprites(poses, build_scene_command(None, get_cache_directory(), print))
    for pose, sprite in zip(poses, sprites, strict=True):
        for _ in range(CROPS_PER_RENDER):
            frame = imitate_camera(sprite, rng)
            difference = compute_difference(frame, np.full_like(frame, 30))
            settings = DetectorSettings(rng.uniform(0.15, 0.35) * difference.max())
            if detections := detect_particles(difference, settings):
                crop = crop_particle(difference, max(detections, key=lambda d: d.diameter), 1)
                yield (
                    orientation.resize_crop(crop),
                    orientation.SHAPES.index(pose.shape),
                    pose.get_direction(),
                )


def imitate_camera(sprite: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The shading's contrast varies from full, through a silhouette, to inverted."""
    size = round(SPRITE_SIZE * rng.uniform(0.4, 1))
    brightness, coverage = cv2.resize(sprite, (size, size), interpolation=cv2.INTER_AREA).transpose(
        2, 0, 1
    )
    slope = rng.uniform(-0.8, 1.2)
    image = np.pad(slope * brightness + (0.9 - max(0.9 * slope, 0.35 * slope)) * coverage, 24)
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.5))
    noisy = 30 + rng.uniform(100, 220) * image + rng.normal(0, rng.uniform(0, 8), image.shape)
    return noisy.clip(0, 255).astype(np.uint8)


class OrientationModule(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (inputs, outputs), stride in zip(
            pairwise((1, 16, 32, 32, 64, 64, 64)), (2, 2, 1, 2, 1, 2), strict=True
        ):
            size = 5 if inputs == 1 else 3
            layers += [
                nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        shape = len(orientation.SHAPES), orientation.DIRECTION_COUNT
        head = (
            nn.Linear(64 * 9, 128),
            nn.ReLU(),
            nn.Linear(128, shape[0] * shape[1]),
            nn.Unflatten(1, shape),
        )
        self.network = nn.Sequential(*layers, nn.Flatten(), *head)
        self.grid = nn.Buffer(torch.from_numpy(orientation.create_direction_grid()))

    def forward(self, crops: Tensor) -> Tensor:
        return self.network(crops / 255)

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)
        step_count = int(self.trainer.estimated_stepping_batches)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, step_count, pct_start=0.1)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Each crop is rotated and perhaps mirrored, and its direction with it."""
        crops, shapes, directions = batch
        angles, signs = 2 * torch.pi * torch.rand(len(crops)), torch.randn(len(crops)).sign()
        cos, sin = angles.cos(), angles.sin()
        linear = torch.stack([signs * cos, -sin, signs * sin, cos], dim=1).view(-1, 2, 2)
        crops = apply_affine(crops[:, None], functional.pad(linear, (0, 1)))
        flip_y = torch.tensor([1.0, -1.0])  # Image rows run downward.
        planar = ((directions[:, None, :2] * flip_y) @ linear)[:, 0] * flip_y
        cosines = torch.cat([planar, directions[:, 2:]], dim=1) @ self.grid.T
        targets = (TARGET_CONCENTRATION * cosines.abs()).softmax(dim=1)
        return functional.cross_entropy(self(crops)[torch.arange(len(crops)), shapes], targets)


def main() -> None:
    torch.manual_seed(0)
    crops, shapes, directions = map(
        np.array, zip(*iterate_examples(np.random.default_rng(0)), strict=True)
    )
    dataset = TensorDataset(
        torch.tensor(crops), torch.tensor(shapes), torch.tensor(directions).float()
    )
    module = OrientationModule().to(memory_format=torch.channels_last)
    trainer = Trainer(
        accelerator="cpu", max_epochs=EPOCH_COUNT, logger=False, enable_checkpointing=False
    )
    trainer.fit(module, DataLoader(dataset, BATCH_SIZE, shuffle=True, drop_last=True))
    for weight in module.parameters():
        weight.data = weight.data.half().float()
    example = (torch.zeros(2, 1, orientation.INPUT_SIZE, orientation.INPUT_SIZE),)
    options: Any = {"input_names": ["crops"], "dynamic_shapes": ({0: "count"},), "dynamo": True}
    program: Any = torch.onnx.export(
        module.to(memory_format=torch.contiguous_format).eval(), example, **options
    )
    file = Path(str(files("experiments.particles").joinpath(orientation.MODEL_NAME)))
    file.write_bytes(serialise_program(program))


if __name__ == "__main__":
    main()
