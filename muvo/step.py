"""The interface between the training step and its loss terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from muvo.forward import LABELLED_STREAMS, STREAMS, ModelOutput
from muvo.schedules import Schedule

Losses = dict[str, Tensor]
METRIC_NAMES = {"loss", "pseudo_labels", "confident_share", "class_balance"}


def add_losses(losses: Losses, new_losses: Losses) -> None:
    if used_names := new_losses.keys() & (losses.keys() | METRIC_NAMES):
        raise ValueError(
            f"A loss term returns {sorted(used_names)}, which another term or a metric already "
            "uses. Rename it, and disable any term that it replaces in `config`."
        )
    losses |= new_losses


class StepContext(NamedTuple):
    outputs: dict[str, ModelOutput]  # By stream, in float32.
    labels: Mapping[str, Tensor]  # For "source", and for "labelled" if there are target labels.
    step: Tensor  # Zero-dimensional, on the device.
    schedule: Schedule
    classify: Callable[[Tensor], Tensor]  # From `ModelOutput.features` to logits.
    images: Mapping[str, Tensor] = {}  # By stream.
    module: Any = None  # The MuvoModule, for a term that makes a pass of its own.

    @property
    def config(self) -> Any:
        """The MuvoConfig, with its defaults resolved."""
        return self.schedule.config


def join_contexts(contexts: Sequence[StepContext]) -> StepContext:
    """Return the context of the batches' concatenation."""
    first = contexts[0]
    if len(contexts) == 1:
        return first
    outputs = {
        stream: ModelOutput(
            *map(torch.cat, zip(*(c.outputs[stream] for c in contexts), strict=True))
        )
        for stream in first.outputs
    }
    return first._replace(
        outputs=outputs,
        labels={key: torch.cat([c.labels[key] for c in contexts]) for key in first.labels},
        images={key: torch.cat([c.images[key] for c in contexts]) for key in first.images},
    )


class LossTerm(nn.Module):
    """`forward(context)` returns weighted losses by name, and each is logged as `train/<name>`.

    A term owns its parameters, which train at the head's learning rate, and its running state.
    """

    streams: Mapping[str, bool] = {}  # The streams that `forward` reads: does each need gradients?
    state_streams: tuple[str, ...] = ()  # Further streams that only `update_state` reads.
    image_streams: tuple[str, ...] = ()  # Further streams of which `forward` reads the images.
    update_index: int | None = None  # Its optimiser step within a batch. Default: by `updates`.

    def update_state(self, context: StepContext) -> None:
        """Called without gradients after the step's last backward pass."""


class Update(NamedTuple):
    """The terms of one optimiser step, and the streams of its forward pass."""

    terms: list[LossTerm]
    requires_grad: dict[str, bool]


def plan_updates(terms: Iterable[Any], update_count: int) -> list[Update]:
    """With two updates, the first has the terms that read only labelled streams."""
    terms, state_streams = list(terms), []
    update_count = max(update_count, *((term.update_index or 0) + 1 for term in terms))
    updates = [Update([], {}) for _ in range(update_count)]
    for term in terms:
        if unknown := {*term.streams, *term.state_streams} - set(STREAMS):
            raise ValueError(f"{type(term).__name__} declares unknown streams: {sorted(unknown)}.")
        index = 0 if term.streams.keys() <= set(LABELLED_STREAMS) else -1
        update = updates[index if term.update_index is None else term.update_index]
        update.terms.append(term)
        state_streams += term.state_streams
        for stream, flag in term.streams.items():
            update.requires_grad[stream] = flag or update.requires_grad.get(stream, False)
    for stream in state_streams:
        updates[0 if stream in LABELLED_STREAMS else -1].requires_grad.setdefault(stream, False)
    return updates
