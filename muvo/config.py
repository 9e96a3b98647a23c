"""Hyperparameters of MuVo and its baselines. Imports no torch, so the CLI starts quickly."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from muvo.presets import PRESETS

ViewLoss = Literal["debiased", "negative", "plain", "none"]
BatchNormMode = Literal[
    "by-domain", "joined", "labelled-joined", "separate", "weak-statistics", "by-split"
]
Baseline = Literal["none", "dann", "ape", "decota", "uodav2", "s3d"]
Weight = Annotated[float, Field(ge=0, le=1000)]
Fraction = Annotated[float, Field(ge=0, le=1)]

# The class counts at which the authors tuned, and the length of their Office-Home runs.
OFFICE_HOME_CLASSES, DOMAINNET_CLASSES, PUBLISHED_STEPS = 65, 126, 20_000


def _define(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class MuvoConfig:
    """`resolve_defaults` derives each None from the class count and the step count."""

    first_view: ViewLoss = _define("debiased", "pseudo-label loss on the first strong view")
    second_view: ViewLoss = _define("negative", "pseudo-label loss on the second strong view")
    warp: float = _define(1.0, "strength of the strong views' affine transform", ge=0, le=3)
    augment_labelled: bool = _define(False, "give the labelled streams the strong augmentation")
    threshold: Fraction | None = _define(None, "minimum confidence of a pseudo-label")
    debiasing: Weight = _define(0.5, "logit adjustment factor, Eq. 6 and 8")
    bank_momentum: Fraction | None = _define(None, "momentum of the confidence bank, Eq. 5")
    negatives: int | None = _define(None, "negative labels per image, Eq. 10", ge=1)
    negative_weight: Weight | None = _define(None, "weight of the negative learning loss, Eq. 12")
    negatives_wait: bool = _define(False, "replace negative labels by plain ones during warm-up")
    negatives_repeat: bool = _define(False, "sample negative labels with replacement")
    consistency_weight: Weight | None = _define(None, "weight of the consistency loss, Eq. 13")
    longest_ramp: int | None = _define(None, "maximum steps of the consistency ramp-up", ge=1)
    affinity_weight: Weight | None = _define(None, "weight of the affinity loss, Eq. 18")
    affinity_mean: Literal["classes", "images"] = _define("classes", "what Eq. 18 averages over")
    temperature: float = _define(0.3, "temperature of the contrastive loss, Eq. 16", gt=0)
    prototype_momentum: Fraction | None = _define(None, "momentum of the prototypes, Eq. 14")
    bank_size: int | None = _define(None, "queued source features per class", ge=1, le=4096)
    clustering_weight: Weight | None = _define(None, "weight of CDAC's clustering loss")
    entropy: Literal["none", "minimise", "minimax"] = _define("none", "ENT's or MME's entropy loss")
    source_adaptation: Fraction = _define(0.0, "weight of SLA's soft labels in the source loss")
    baseline: Baseline = _define("none", "another method's losses; use its preset")
    warm_up: Fraction = _define(0.1, "fraction of the steps before affinity and SLA start")
    schedule: Literal["cosine", "inverse", "inverse-restart"] = _define(
        "cosine", "learning rate decay; inverse-restart restarts after warm-up"
    )
    learning_rate: float = _define(0.03, "the head's learning rate", gt=0, le=10)
    backbone_rate: Fraction = _define(0.1, "backbone's learning rate, relative to the head's")
    optimizer: Literal["sgd", "adamw"] = _define("sgd", "adamw needs a lower learning rate")
    updates: int = _define(1, "2 gives the unlabelled losses a separate update", ge=1, le=2)
    batch_norm: BatchNormMode = _define("by-domain", "which streams share BatchNorm statistics")

    @property
    def uses_pool(self) -> bool:
        weights = self.consistency_weight, self.affinity_weight, self.clustering_weight
        losses = {self.first_view, self.second_view, self.entropy, self.baseline}
        return losses != {"none"} or weights != (0, 0, 0) or self.source_adaptation > 0


def create_config(config: MuvoConfig | Mapping[str, Any] | None, preset: str | None) -> MuvoConfig:
    """A dict's keys, or a `MuvoConfig`'s values that are not defaults, override the preset."""
    if preset is not None and preset not in PRESETS:
        raise ValueError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    if isinstance(config, MuvoConfig):
        defaults = asdict(MuvoConfig())
        config = {key: value for key, value in asdict(config).items() if value != defaults[key]}
    return MuvoConfig(**{**(PRESETS[preset] if preset else {}), **(config or {})})


def resolve_defaults(config: MuvoConfig, class_count: int, step_count: int) -> MuvoConfig:
    """Fill in each None. With 65 or 126 classes at full length, this gives the published values.

    Eq. 12, Eq. 13 and the released Eq. 18 are means over classes, so their effective weight grows
    with fewer classes. The first two are minimised by predicting one class, and then dominate.
    """
    class_ratio = min(class_count / OFFICE_HOME_CLASSES, 1)
    # Keeps an EMA's horizon a fixed fraction of the run. At 0.999, a short run never moves it.
    momentum = round(max(1 - 0.001 * PUBLISHED_STEPS / min(step_count, PUBLISHED_STEPS), 0.9), 6)
    defaults: dict[str, Any] = {
        "consistency_weight": 30 * class_ratio,
        "negative_weight": min((class_count - 1) / (OFFICE_HOME_CLASSES - 1), 1),
        "affinity_weight": class_ratio,
        # CDAC treats nearly every pair as negative, although one pair in C shares a class.
        "clustering_weight": round(min((class_count - 2) / 28, 1), 3),
        # With few classes, incorrect predictions are confident too.
        "threshold": round(min(max(0.775 + 1.1 / class_count, 0.8), 0.95), 3),
        "negatives": min(max(_interpolate_power_law(16, 36, class_count), 1), class_count - 1),
        "bank_size": min(max(_interpolate_power_law(64, 512, class_count), 64), 512),
        "bank_momentum": momentum,
        "prototype_momentum": momentum,
    }
    return replace(config, **{k: v for k, v in defaults.items() if getattr(config, k) is None})


def _interpolate_power_law(office_home_value: int, domainnet_value: int, class_count: int) -> int:
    power = math.log(domainnet_value / office_home_value, DOMAINNET_CLASSES / OFFICE_HOME_CLASSES)
    return round(office_home_value * (class_count / OFFICE_HOME_CLASSES) ** power)
