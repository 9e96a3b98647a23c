"""The options of `reshift particles`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from peerreview.config import PYDANTIC_CONFIG
from peerreview.config import define_field as define

Pixels = Annotated[int, Field(ge=0)]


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
    region: tuple[Pixels, Pixels, Pixels, Pixels] | None = define(
        None, "analyse only this rectangle: X Y WIDTH HEIGHT, from the top left"
    )
    mask: Path | None = define(None, "an image of the frames' size, black where nothing counts")
    pixel_size: float | None = define(None, "millimetres per pixel", gt=0)
    frame_rate: float | None = define(None, "frames per second, as recorded", gt=0)
    max_frames: int | None = define(None, "stop after this many frames", ge=1, le=10**9)
