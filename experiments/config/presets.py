"""Overrides of the config's defaults, by dotted key."""

from typing import Any

from experiments.config.backbones import DINO_BASE, DINO_SMALL, SIGLIP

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
LABELLED_ONLY = prefix_keys("muvo", first_view="none", second_view="none", entropy="none")
LABELLED_ONLY |= prefix_keys("muvo", consistency_weight=0, affinity_weight=0, clustering_weight=0)
# S+T scores higher with joint BatchNorm on every measured task.
SOURCE_ONLY = MUVO_DEFAULTS | LABELLED_ONLY | {"muvo.batch_norm": "joined"}

STUDENT_IMAGE_SIZE = 112
DISTILL_DEFAULTS = LABELLED_ONLY | {"backbone": f"{DINO_SMALL}@{STUDENT_IMAGE_SIZE}", "steps": 120}
DISTILL_DEFAULTS |= {"batch_size": 32} | prefix_keys(
    "muvo", optimizer="adamw", learning_rate=2e-4, backbone_rate=0.1
)

# The protocol that MuVo shares with SLA, in whose pipeline all the baselines run.
SSDA_PROTOCOL: ConfigOverrides = {"backbone": "resnet34.tv_in1k", "image_size": 224}
SSDA_PROTOCOL |= {"fit": "squash", "steps": 20_000, "evaluate_every": 500}
S_PLUS_T = SSDA_PROTOCOL | LABELLED_ONLY | prefix_keys("muvo", schedule="inverse", updates=2)
S_PLUS_T |= prefix_keys("muvo", batch_norm="separate", learning_rate=0.01, threshold=0.95, warp=0)
CDAC = S_PLUS_T | prefix_keys("muvo", first_view="plain", consistency_weight=30)
CDAC |= prefix_keys("muvo", clustering_weight=1, longest_ramp=2000)
CDAC_SLA = CDAC | prefix_keys("muvo", source_adaptation=0.3, schedule="inverse-restart")
MUVO_TERMS = prefix_keys("muvo", first_view="debiased", second_view="negative", debiasing=0.2)
MUVO_TERMS |= prefix_keys("muvo", negative_weight=1, consistency_weight=30, affinity_weight=1)
MUVO_TERMS |= prefix_keys("muvo", bank_momentum=0.999, schedule="inverse-restart")
PAPER = prefix_keys("muvo", updates=1, affinity_mean="images", prototype_momentum=0.999)
RELEASED = prefix_keys("muvo", negatives_repeat=True, prototype_momentum=0.99)
ONE_UPDATE = S_PLUS_T | {"muvo.updates": 1}  # A baseline's terms may add updates of their own.
MUVO_PRESETS = {
    "paper": S_PLUS_T | MUVO_TERMS | PAPER,
    "released": CDAC_SLA | MUVO_TERMS | RELEASED,
    "ent": S_PLUS_T | {"muvo.entropy": "minimise"},
    "mme": S_PLUS_T | {"muvo.entropy": "minimax"},
    "cdac": CDAC,
    "cdac-sla": CDAC_SLA,
    "dann": ONE_UPDATE | prefix_keys("muvo", baseline="dann", batch_norm="labelled-joined"),
    "ape": ONE_UPDATE | prefix_keys("muvo", baseline="ape", batch_norm="labelled-joined"),
    "decota": ONE_UPDATE | prefix_keys("muvo", baseline="decota", threshold=0.5, warm_up=0.35),
    "uodav2": ONE_UPDATE | prefix_keys("muvo", baseline="uodav2", batch_norm="by-split"),
    "s3d": ONE_UPDATE | prefix_keys("muvo", baseline="s3d", warm_up=0.35),
}
