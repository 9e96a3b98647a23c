"""Hyperparameters of self-training. Imports no torch, so the CLI starts quickly."""

from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

UNLABELLED = -1
PYDANTIC_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)
RadiusRule = Literal["r1", "r2"]
AblatedComponent = Literal[
    "nothing", "class-names", "prototypes", "graph", "duplicates", "label-shift", "open-set"
]


def define_field(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


@dataclass(frozen=True, config=PYDANTIC_CONFIG)
class ReviewConfig:
    reviewer: Literal["panel", "semicircles", "accept-all"] = define_field(
        "semicircles", "review policy: panel is the ensemble, accept-all is confidence only"
    )
    view: Literal["pixels", "features"] = define_field("pixels", "representation to embed in 2-D")
    embedding: Literal["tsne", "ivis"] = define_field("tsne", "2-D embedding algorithm")
    radius: RadiusRule = define_field("r1", "semicircle radius: Eq. 1 or Eq. 2")
    neighbours: int = define_field(30, "t-SNE's perplexity, or ivis's k", ge=2, le=500)
    confidence: float = define_field(0.8, "minimum confidence of a proposed label", ge=0, le=1)
    least_share: float = define_field(0.01, "accepted fraction an attempt must exceed", ge=0, lt=1)
    relaxation: float = define_field(0.2, "relative radius growth per failed attempt", ge=0, le=10)
    tries: int = define_field(5, "consecutive failed attempts that end training", ge=1, le=100)


@dataclass(frozen=True, config=PYDANTIC_CONFIG)
class EnsembleConfig:
    first_share: float = define_field(0.5, "minimum accepted fraction of each class", gt=0, le=1)
    without: AblatedComponent = define_field("nothing", "component to disable, for an ablation")


@dataclass(frozen=True, config=PYDANTIC_CONFIG)
class TrainingConfig:
    learning_rate: float = define_field(3e-4, "AdamW's peak learning rate per round", gt=0, le=1)
    weight_decay: float = define_field(0.01, "AdamW's weight decay", ge=0, le=1)
    balance: Literal["undersample", "oversample"] = define_field("oversample", "class balancing")
    restart: bool = define_field(False, "start each round from the initial weights")
