"""The options of `reshift particles`."""

from typing import Literal

from pydantic.dataclasses import dataclass

from peerreview.config import PYDANTIC_CONFIG
from peerreview.config import define_field as define


@dataclass(frozen=True, config=PYDANTIC_CONFIG)
class ParticleConfig:
    background: Literal["auto", "temporal", "spatial"] = define(
        "auto", "temporal needs moving particles"
    )
    threshold: float | None = define(
        None, "grey levels, of 255, from the background; default: measured", gt=0, lt=255
    )
    min_diameter: float | None = define(
        None, "in pixels; default: a sixth of the typical one", gt=0, le=10_000
    )
    pixel_size: float | None = define(None, "millimetres per pixel", gt=0)
    frame_rate: float | None = define(None, "frames per second, as recorded", gt=0)
    max_frames: int | None = define(None, "stop after this many frames", ge=1, le=10**9)
