"""The benchmarks: the config that their runs share, and the one table of variants."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple, get_args

from experiments.config.presets import (
    MUVO_DEFAULTS,
    MUVO_PRESETS,
    SSDA_PROTOCOL,
    ConfigOverrides,
    prefix_keys,
)
from peerreview.config import AblatedComponent

override_muvo = partial(prefix_keys, "muvo")


class Benchmark(NamedTuple):
    shared: ConfigOverrides
    variants: Collection[str]  # Those of `--variants all`. Any other of `VARIANTS` is valid too.
    default_variants: Sequence[str] = ()  # Empty means all.
    tasks: Mapping[str, Sequence[str]] = {}  # By variant, where not all of the data set's.
    network_protocol: ConfigOverrides = {}  # For MuVo and its baselines, over their presets.


Variants = dict[str, ConfigOverrides]

# These modify the benchmark's own self-training method.
SELF_TRAINING_BASELINES: Variants = {
    "round-0": {"rounds": 0, "fine_tune": "false"},
    "confidence-only": {"review.reviewer": "accept-all"},
}
REVIEW_VARIANTS: Variants = {
    f"{embedding}-{radius}": {"review.embedding": embedding, "review.radius": radius}
    for embedding in ("tsne", "ivis")
    for radius in ("r1", "r2")
}
DEFAULT_VARIANTS: Variants = {
    "default": {"method": "auto", "preset": None},
    "strong": {"method": "auto", "preset": "strong"},
    "without-fine-tuning": {"fine_tune": "false"},
    **{f"without-{name}": {"panel.without": name} for name in get_args(AblatedComponent)[1:]},
}

S_PLUS_T: ConfigOverrides = {"method": "source-only", "preset": "paper"}
SOURCE_ONLY: ConfigOverrides = {"method": "source-only", "preset": None}
MUVO: ConfigOverrides = {"method": "muvo", "preset": None}
SSDA_VARIANTS: Variants = {
    "s+t": S_PLUS_T,
    **{preset: {"method": "muvo", "preset": preset} for preset in MUVO_PRESETS},
    "source-only": SOURCE_ONLY,
    "source-only-by-domain": SOURCE_ONLY | override_muvo(batch_norm="by-domain"),
    "source-only-augmented": SOURCE_ONLY | override_muvo(augment_labelled=True),
    "muvo": MUVO,
    "muvo-without-warp": MUVO | override_muvo(warp=0),
}
DOMAINNET_SCHEDULE = {"steps": 100_000} | override_muvo(warm_up=0.5, negatives_wait=True)

ABLATION_CONFIG: ConfigOverrides = {"dataset": "office-home", "shots": 3}
TABLE_3: dict[str, ConfigOverrides] = {
    "table3-a": S_PLUS_T,
    "table3-b": override_muvo(second_view="none", consistency_weight=0, affinity_weight=0),
    "table3-c": override_muvo(consistency_weight=0, affinity_weight=0),
    "table3-d": override_muvo(affinity_weight=0),
    "table3-e": {},  # Also Table 4's row (f).
}
TABLE_4_FIRST_VIEWS = ("plain", "debiased", "plain", "debiased", "negative")
TABLE_4_SECOND_VIEWS = ("plain", "plain", "negative", "debiased", "negative")
TABLE_4 = {
    f"table4-{row}": override_muvo(first_view=first, second_view=second)
    for row, first, second in zip("abcde", TABLE_4_FIRST_VIEWS, TABLE_4_SECOND_VIEWS, strict=True)
}

# Figure 6. The published value of each key is in one run that all four plots share.
SWEEP_VALUES = {
    "debiasing": (0.1, 0.3, 0.4),
    "negatives": (4, 8, 24),
    "threshold": (0.91, 0.93, 0.97),
    "affinity_weight": (0.5, 0.75, 1.5),
}
FIGURE_6: dict[str, ConfigOverrides] = {"published": {}} | {
    f"{name}={value}": override_muvo(**{name: value})
    for name, values in SWEEP_VALUES.items()
    for value in values
}

VARIANTS: Variants = {
    **SELF_TRAINING_BASELINES,
    **REVIEW_VARIANTS,
    "tsne-r1-features": {"review.view": "features"},
    "peer-review": {"method": "peerreview", "preset": "paper"},
    **DEFAULT_VARIANTS,
    **SSDA_VARIANTS,
    **{name: SSDA_VARIANTS["paper"] | row for name, row in (TABLE_3 | TABLE_4 | FIGURE_6).items()},
}

UNSUPERVISED_VARIANTS = ("round-0", "default")
FOLDER_VARIANTS = (
    *("default", *SELF_TRAINING_BASELINES, "peer-review"),
    *("source-only", "source-only-augmented", "muvo", "s+t", *MUVO_PRESETS),
)
FOLDER_PROTOCOL = MUVO_DEFAULTS | {"image_size": None, "fit": "pad", "evaluate_every": None}
SSDA_SCHEDULES = {"office-home": {}, "domainnet": DOMAINNET_SCHEDULE, "office31": {}}
BENCHMARKS = {
    name: Benchmark({"dataset": name} | SSDA_PROTOCOL | steps, SSDA_VARIANTS, ("s+t", "released"))
    for name, steps in SSDA_SCHEDULES.items()
} | {
    "visda": Benchmark({"dataset": "visda"}, UNSUPERVISED_VARIANTS),
    **{
        f"{name}-unsupervised": Benchmark({"dataset": name, "shots": 0}, UNSUPERVISED_VARIANTS)
        for name in ("office-home", "domainnet")
    },
    "ablations": Benchmark(
        ABLATION_CONFIG,
        TABLE_3 | TABLE_4,
        tasks=dict.fromkeys(TABLE_3, ("A-C", "C-P", "P-R")) | dict.fromkeys(TABLE_4, ("A-C",)),
    ),
    "sensitivity": Benchmark(ABLATION_CONFIG, FIGURE_6, tasks=dict.fromkeys(FIGURE_6, ("A-C",))),
    "shapes": Benchmark(
        {"dataset": "shapes", "method": "peerreview", "preset": "paper"},
        (*SELF_TRAINING_BASELINES, *REVIEW_VARIANTS),
    ),
    "coil20": Benchmark(
        {"dataset": "coil20", "method": "peerreview", "image_size": 64, "steps": 30},
        (*SELF_TRAINING_BASELINES, "tsne-r1", "tsne-r1-features"),
    ),
    "folders": Benchmark({"dataset": "folders"}, FOLDER_VARIANTS, network_protocol=FOLDER_PROTOCOL),
}
