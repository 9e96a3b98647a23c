"""A cube's or cylinder's direction in three dimensions, from one crop.

The network scores a grid of directions, since one view can fit several. x is right, y is up, and z
is toward the camera.
"""

from functools import cache
from importlib.resources import files

import cv2
import numpy as np
from scipy.special import softmax

from experiments.onnx_runtime import onnxruntime

SHAPES, INPUT_SIZE, MODEL_NAME = ("cube", "cylinder"), 48, "orientation.onnx"
DIRECTION_COUNT, MODE_RADIUS_DEGREES = 400, 14


def create_direction_grid(count: int = DIRECTION_COUNT) -> np.ndarray:
    """A Fibonacci lattice on the hemisphere that faces the camera."""
    z, azimuths = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - z**2)
    return np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), z]).astype(
        np.float32
    )


def resize_crop(crop: np.ndarray) -> np.ndarray:
    return cv2.resize(crop, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA)


@cache
def _load_session() -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    model = files("experiments.particles").joinpath(MODEL_NAME).read_bytes()
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def estimate_directions(crops: list[np.ndarray], shapes: list[str]) -> np.ndarray:
    """Return unit vectors of shape (n, 3): the mean of each posterior around its mode."""
    inputs = np.stack(list(map(resize_crop, crops)))[:, None].astype(np.float32)
    logits = _load_session().run(None, {"crops": inputs})[0][
        range(len(crops)), list(map(SHAPES.index, shapes))
    ]
    grid, probabilities = create_direction_grid(), softmax(logits, axis=1)
    cosines = grid @ grid.T
    neighbourhoods = np.sign(cosines) * (np.abs(cosines) > np.cos(np.radians(MODE_RADIUS_DEGREES)))
    modes = (probabilities @ np.abs(neighbourhoods)).argmax(axis=1)
    means = (probabilities * neighbourhoods[modes]) @ grid
    return means * np.copysign(1, means[:, 2:]) / np.linalg.norm(means, axis=1, keepdims=True)


def convert_to_angles(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the tilt from the line of sight, and the azimuth modulo 180, in degrees."""
    x, y, z = directions.T
    return np.degrees(np.arccos(np.abs(z).clip(0, 1))), np.degrees(np.arctan2(y, x)) % 180


def sample_uniform_tilts(shape: str) -> np.ndarray:
    """Return the tilts that uniformly random rotations give."""
    grid = create_direction_grid(100_000)  # The line of sight, in the particle's own frame.
    return np.degrees(np.arccos(np.abs(grid).max(axis=1) if shape == "cube" else grid[:, 2]))
