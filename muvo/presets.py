"""The published recipes, as overrides of `MuvoConfig`. Imports no torch."""

from typing import Any

Overrides = dict[str, Any]

LABELLED_ONLY: Overrides = {
    "first_view": "none",
    "second_view": "none",
    "entropy": "none",
    "consistency_weight": 0,
    "affinity_weight": 0,
    "clustering_weight": 0,
}
S_PLUS_T = LABELLED_ONLY | {
    "schedule": "inverse",
    "updates": 2,
    "batch_norm": "separate",
    "learning_rate": 0.01,
    "threshold": 0.95,
    "warp": 0,
}
CDAC = S_PLUS_T | {
    "first_view": "plain",
    "consistency_weight": 30,
    "clustering_weight": 1,
    "longest_ramp": 2000,
}
CDAC_SLA = CDAC | {"source_adaptation": 0.3, "schedule": "inverse-restart"}
MUVO_TERMS: Overrides = {
    "first_view": "debiased",
    "second_view": "negative",
    "debiasing": 0.2,
    "negative_weight": 1,
    "consistency_weight": 30,
    "affinity_weight": 1,
    "bank_momentum": 0.999,
    "schedule": "inverse-restart",
}
ONE_UPDATE = S_PLUS_T | {"updates": 1}  # A baseline's terms may add updates of their own.
PRESETS: dict[str, Overrides] = {
    "s+t": S_PLUS_T,
    "paper": ONE_UPDATE | MUVO_TERMS | {"affinity_mean": "images", "prototype_momentum": 0.999},
    "released": CDAC_SLA | MUVO_TERMS | {"negatives_repeat": True, "prototype_momentum": 0.99},
    "ent": S_PLUS_T | {"entropy": "minimise"},
    "mme": S_PLUS_T | {"entropy": "minimax"},
    "cdac": CDAC,
    "cdac-sla": CDAC_SLA,
    "dann": ONE_UPDATE | {"baseline": "dann", "batch_norm": "labelled-joined"},
    "ape": ONE_UPDATE | {"baseline": "ape", "batch_norm": "labelled-joined"},
    "decota": ONE_UPDATE | {"baseline": "decota", "threshold": 0.5, "warm_up": 0.35},
    "uodav2": ONE_UPDATE | {"baseline": "uodav2", "batch_norm": "by-split"},
    "s3d": ONE_UPDATE | {"baseline": "s3d", "warm_up": 0.35},
}
