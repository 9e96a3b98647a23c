"""Configuration of a rendered set. The defaults are Table 1 of the peer-review paper."""

from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

SHAPES = ("cube", "cylinder", "cone", "sphere", "torus", "pyramid")

Count = Annotated[int, Field(ge=0, le=1_000_000)]
Degrees = Annotated[float, Field(ge=-360, le=360)]
AngleRange = tuple[Degrees, Degrees]


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class RenderConfig:
    size: int = Field(default=224, ge=16, le=2048, description="image side in pixels")
    train: Count = Field(default=3200, description="labelled source images")
    validation: Count = Field(default=800, description="held-out source images")
    pool: Count = Field(default=10_000, description="target images to label")
    test: Count = Field(default=10_000, description="held-out target images")
    source_angles: AngleRange = Field(default=(0.0, 15.0), description="source rotation, degrees")
    target_angles: AngleRange = Field(default=(0.0, 360.0), description="pool and test rotation")
    shapes: int = Field(default=2, ge=2, le=len(SHAPES), description=f"first N of {SHAPES}")
    axes: int = Field(default=2, ge=2, le=3, description="rotation axes: 2 is x, y; 3 adds z")
    least_scale: float = Field(default=1.0, ge=0.1, le=1, description="minimum object scale")
    stretch: float = Field(default=1.0, ge=1, le=10, description="maximum aspect ratio")
    light_turn: Degrees = Field(default=0.0, description="target light's rotation, in degrees")
    blur: float = Field(default=0.0, ge=0, le=0.2, description="maximum target blur sigma / size")
    noise: float = Field(default=0.0, ge=0, le=1, description="maximum target noise sigma / white")
    samples: int = Field(default=8, ge=1, le=1024, description="anti-aliasing samples per pixel")
    seed: int = Field(default=0, ge=0, lt=2**31, description="seed of the poses")


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class RecordingConfig:
    frames: int = Field(default=60, ge=1, le=10_000, description="number of frames")
    size: int = Field(default=640, ge=64, le=2048, description="frame side in pixels")
    particles: int = Field(default=24, ge=1, le=200, description="mean particles in a frame")
    particle_size: float = Field(default=30.0, ge=8, le=48, description="mean width in pixels")
    size_range: float = Field(default=1.5, ge=1, le=10, description="largest width / smallest")
    independent: bool = Field(default=False, description="new particles in each frame")
    speed: float = Field(default=16.0, ge=0, le=100, description="mean pixels per frame, downward")
    spread: float | None = Field(
        default=None,
        ge=0,
        le=90,
        description="degrees around the preferred direction; default: uniform",
    )
    preferred_direction: AngleRange = Field(default=(30.0, 60.0), description="tilt and azimuth")
    dark: bool = Field(default=False, description="dark particles on a bright background")
    light_turn: Degrees = Field(default=0.0, description="light's rotation about the line of sight")
    light_tilt: float = Field(default=20.0, ge=0, le=60, description="light's tilt about x and y")
    vignetting: float = Field(default=0.4, ge=0, le=0.9, description="largest loss of light")
    blur: float = Field(default=0.8, ge=0, le=10, description="blur sigma in pixels")
    noise: float = Field(default=0.015, ge=0, le=1, description="noise sigma / white")
    seed: int = Field(default=0, ge=0, lt=2**31, description="seed of the motion and the noise")


PRESETS: dict[str, dict[str, object]] = {
    "paper": {},
    "demo": {"size": 64, "train": 300, "validation": 0, "pool": 1500, "test": 400},
    "particles": {
        **{"size": 64, "train": 1800, "validation": 300, "pool": 4200, "test": 1200},
        **{"shapes": 6, "axes": 3, "least_scale": 0.7, "stretch": 1.4, "source_angles": (0, 60)},
        **{"light_turn": 120, "blur": 0.015, "noise": 0.04},
    },
}
