"""The method registry. Other code reads these entries, and never tests a method's name."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from experiments.config import presets
from experiments.config.presets import ConfigOverrides


class MethodSpec(NamedTuple):
    stages: Sequence[str]  # `Stage` classes as "module:name", imported only when a run starts.
    config_groups: set[str]
    defaults: ConfigOverrides
    presets: Mapping[str, ConfigOverrides]
    freezes_backbone: bool = False
    uses_pool: bool = True  # Without labels.
    has_teacher: bool = False
    trains: bool = True  # Otherwise it reads `checkpoint`.
    pipeline: str | None = None  # A function of a `StageRunner`. Default: all stages in order.

    @property
    def has_rounds(self) -> bool:
        return "review" in self.config_groups


MUVO_STAGES = ["experiments.methods.fine_tuning:MuvoStage"]
METHODS = {
    "auto": MethodSpec(
        ["experiments.methods.linear_probe:LinearProbeStage"],
        {"review", "panel", "training"},
        presets.AUTO_DEFAULTS,
        presets.AUTO_PRESETS,
        freezes_backbone=True,
        pipeline="experiments.methods.default:run_default_method",
    ),
    "peerreview": MethodSpec(
        ["experiments.methods.fine_tuning:PeerReviewStage"],
        {"review", "training"},
        presets.FINE_TUNING_DEFAULTS,
        {"paper": presets.PEER_REVIEW_PAPER},
    ),
    "muvo": MethodSpec(MUVO_STAGES, {"muvo"}, presets.MUVO_DEFAULTS, presets.MUVO_PRESETS),
    "source-only": MethodSpec(
        MUVO_STAGES, {"muvo"}, presets.SOURCE_ONLY, {"paper": presets.S_PLUS_T}, uses_pool=False
    ),
    "distill": MethodSpec(
        ["experiments.methods.distillation:DistillationStage"],
        {"muvo"},
        presets.DISTILL_DEFAULTS,
        {},
        uses_pool=False,
        has_teacher=True,
    ),
    "import": MethodSpec(
        ["experiments.methods.imported:ImportedStage"],
        set(),
        {"pretrained": False},
        {},
        trains=False,
    ),
}


def format_methods(condition: Callable[[MethodSpec], bool]) -> str:
    return " or ".join(name for name, spec in METHODS.items() if condition(spec))
