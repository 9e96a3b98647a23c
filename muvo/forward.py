"""Forward passes over several streams. The streams of a group share their BatchNorm statistics."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from muvo.config import BatchNormMode

LABELLED_STREAMS, UNLABELLED_STREAMS = ("source", "labelled"), ("weak", "first", "second")
SOURCE_STREAMS = ("source", "strong_source")
STREAMS = (*LABELLED_STREAMS, *UNLABELLED_STREAMS, "strong_source")
BATCH_NORM_GROUPS: dict[BatchNormMode, list[tuple[str, ...]]] = {
    "separate": [(name,) for name in STREAMS],
    "weak-statistics": [(name,) for name in STREAMS],
    "labelled-joined": [(*SOURCE_STREAMS, "labelled"), *((name,) for name in UNLABELLED_STREAMS)],
    "joined": [STREAMS],
    "by-domain": [SOURCE_STREAMS, ("labelled", *UNLABELLED_STREAMS)],
    "by-split": [SOURCE_STREAMS, ("labelled",), UNLABELLED_STREAMS],
}
ARGUMENT_NAMES = tuple(signature(functional.batch_norm).parameters)


class ModelOutput(NamedTuple):
    features: Tensor  # (n, 512), of unit length
    logits: Tensor  # (n, classes)
    backbone_features: Tensor


class GroupedBatchNorm(TorchFunctionMode):
    """Equivalent to one pass per group of images, but each weight is cast and read only once."""

    def __init__(self, sizes: list[int], updates_stats: list[bool]) -> None:
        super().__init__()
        self.sizes, self.updates_stats = sizes, updates_stats

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A call without a running mean is timm's weight standardisation.
        if func is functional.batch_norm and args[1] is not None and self.updates_stats != [True]:
            positional = dict(zip(ARGUMENT_NAMES, args, strict=False))
            return self._normalise_groups(**positional, **(kwargs or {}))
        return func(*args, **(kwargs or {}))

    def _normalise_groups(self, input: Tensor, momentum: float = 0.1, **options: Any) -> Tensor:
        rows_per_image = len(input) // sum(self.sizes)  # Some networks have one row per token.
        groups = input.split([size * rows_per_image for size in self.sizes])
        pairs = zip(groups, self.updates_stats, strict=True)
        outputs = [functional.batch_norm(x, momentum=momentum * on, **options) for x, on in pairs]
        return torch.cat(outputs) if outputs[1:] else outputs[0]


def freeze_running_stats(image_count: int) -> GroupedBatchNorm:
    """For a pass on derived images, which are normalised by their own statistics."""
    return GroupedBatchNorm([image_count], [False])


def forward_streams(
    network: Callable[[Tensor], ModelOutput],
    images: Mapping[str, Tensor],
    requires_grad: Mapping[str, bool],
    mode: BatchNormMode,
) -> dict[str, ModelOutput]:
    """Return the outputs for the streams that are in both `requires_grad` and `images`."""

    def updates_running_stats(group: list[str]) -> bool:
        """Evaluation is on the target, so two modes keep only its statistics."""
        if mode == "weak-statistics" and "weak" in images:
            return group == ["weak"]
        return not (mode == "by-domain" and len(images) > 1 and group[0] in SOURCE_STREAMS)

    def forward_groups(groups: list[list[str]]) -> dict[str, ModelOutput]:
        names = [name for group in groups for name in group]
        if not names:
            return {}
        sizes = [sum(len(images[name]) for name in group) for group in groups]
        with GroupedBatchNorm(sizes, list(map(updates_running_stats, groups))):
            output = network(torch.cat([images[name] for name in names]))
        parts = zip(*(x.split([len(images[name]) for name in names]) for x in output), strict=True)
        return {name: ModelOutput(*part) for name, part in zip(names, parts, strict=True)}

    groups = [[n for n in g if n in requires_grad and n in images] for g in BATCH_NORM_GROUPS[mode]]
    with torch.no_grad():
        outputs = forward_groups([g for g in groups if g and not any(map(requires_grad.get, g))])
    return outputs | forward_groups([g for g in groups if any(map(requires_grad.get, g))])
