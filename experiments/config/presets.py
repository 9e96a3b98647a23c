"""Overrides of the config's defaults, by dotted key."""

from typing import Any

from experiments.config.backbones import DINO_BASE, DINO_SMALL, SIGLIP
from muvo import presets as muvo_presets

ConfigOverrides = dict[str, Any]


def prefix_keys(group: str, **values: Any) -> ConfigOverrides:
    return {f"{group}.{key}": value for key, value in values.items()}


AUTO_DEFAULTS = {"steps": 50, "rounds": 8, "batch_size": 240, "review.reviewer": "panel"}
AUTO_DEFAULTS |= prefix_keys("training", learning_rate=2.5e-3, restart=True) | {"fine_tune": "auto"}
AUTO_PRESETS = {"strong": {"backbone": f"{DINO_BASE}@224,{SIGLIP}@224"}}
# FixMatch with debiased pseudo-labels, for the default's fine-tuning stage.
DOMAIN_GAP_MUVO: dict[str, Any] = {
    "second_view": "none",
    "consistency_weight": 0,
    "affinity_weight": 0,
    "clustering_weight": 0,
    "threshold": 0.7,
    "debiasing": 0.5,
    "warm_up": 0.25,
    "optimizer": "adamw",
    "learning_rate": 4e-3,
    "backbone_rate": 0.2,
    "batch_norm": "weak-statistics",
}

FINE_TUNING_DEFAULTS: ConfigOverrides = {"backbone": "resnet18.tv_in1k"}
PEER_REVIEW_PAPER = {"steps": 30, "rounds": 30, "pretrained": False}
PEER_REVIEW_PAPER |= prefix_keys("training", learning_rate=2e-3, balance="undersample")
PEER_REVIEW_PAPER |= prefix_keys("review", view="pixels", embedding="tsne", radius="r1")

MUVO_DEFAULTS = FINE_TUNING_DEFAULTS | {"steps": 2000, "batch_size": 24}
LABELLED_ONLY = prefix_keys("muvo", **muvo_presets.LABELLED_ONLY)
# S+T scores higher with joint BatchNorm on every measured task.
SOURCE_ONLY = MUVO_DEFAULTS | LABELLED_ONLY | {"muvo.batch_norm": "joined"}

STUDENT_IMAGE_SIZE = 112
DISTILL_DEFAULTS = LABELLED_ONLY | {"backbone": f"{DINO_SMALL}@{STUDENT_IMAGE_SIZE}", "steps": 240}
DISTILL_DEFAULTS |= {"batch_size": 32} | prefix_keys(
    "muvo", optimizer="adamw", learning_rate=2e-4, backbone_rate=0.1
)

# The protocol that MuVo shares with SLA, in whose pipeline all the baselines run.
SSDA_PROTOCOL: ConfigOverrides = {"backbone": "resnet34.tv_in1k", "image_size": 224}
SSDA_PROTOCOL |= {"fit": "squash", "steps": 20_000, "evaluate_every": 500}
MUVO_PRESETS = {
    name: SSDA_PROTOCOL | prefix_keys("muvo", **values)
    for name, values in muvo_presets.PRESETS.items()
}
S_PLUS_T = MUVO_PRESETS.pop("s+t")  # It is the preset `paper` of --method source-only.
