"""UODAv2, which its authors call ASDA (Qin et al., 2022): two heads, and four updates a step."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from muvo.forward import SOURCE_STREAMS
from muvo.losses import baselines, views
from muvo.step import Losses, LossTerm, StepContext

SOURCE_WEIGHTS, ALIGNMENT_WEIGHT = (0.75, 0.25), 0.1
BANDWIDTHS = [2.0**power for power in range(-2, 3)]
POOL_STREAMS = ("weak", "first")


def _join_features(context: StepContext, streams: tuple[str, ...]) -> Tensor:
    return torch.cat([context.outputs[stream].backbone_features for stream in streams])


class HeadTerm(LossTerm):
    """Cross-entropy of one head. The first favours the source, and the second the target."""

    streams = dict.fromkeys((*SOURCE_STREAMS, "labelled"), True)
    update_index: int

    def __init__(self, index: int) -> None:
        super().__init__()
        self.update_index = index

    def forward(self, context: StepContext) -> Losses:
        index, labels = self.update_index, context.labels
        head, weight = context.module.head[index], SOURCE_WEIGHTS[index]
        logits = head(_join_features(context, SOURCE_STREAMS))
        loss = weight * cross_entropy(logits, labels["source"].repeat(2))
        if "labelled" in labels:
            logits = head(context.outputs["labelled"].backbone_features)
            loss = loss + (1 - weight) * cross_entropy(logits, labels["labelled"])
        return {f"head{index + 1}": loss}


class FixMatchTerm(LossTerm):
    streams, update_index = {"weak": False, "first": True}, 2

    def forward(self, context: StepContext) -> Losses:
        weak, strong = (context.outputs[stream].logits for stream in POOL_STREAMS)
        targets = views.compute_pseudo_labels(weak, context.config.threshold)
        return {"first_plain": views.compute_pseudo_label_loss(strong, targets)}


class AlignmentTerm(LossTerm):
    """The backbone scatters the source and clusters the pool, against the two classifiers."""

    streams, update_index = dict.fromkeys((*SOURCE_STREAMS, *POOL_STREAMS), True), 3

    def forward(self, context: StepContext) -> Losses:
        source, pool = (_join_features(context, s) for s in (SOURCE_STREAMS, POOL_STREAMS))
        source_entropy, pool_entropy = (
            baselines.compute_entropy(head.classify(baselines.reverse_gradient(head.embed(x))))
            for head, x in zip(context.module.head, (source, pool), strict=True)
        )
        distances = [
            baselines.compute_squared_mmd(view, source, BANDWIDTHS, is_relative=True)
            + (view.mean(dim=0) - source.mean(dim=0)).square().sum()
            for view in pool.chunk(2)
        ]
        return {
            "entropy": ALIGNMENT_WEIGHT * (source_entropy - pool_entropy),
            "mmd": ALIGNMENT_WEIGHT * torch.stack(distances).mean(),
        }


def create_terms() -> dict[str, LossTerm]:
    heads = {f"head{index + 1}": HeadTerm(index) for index in range(2)}
    return {**heads, "fixmatch": FixMatchTerm(), "alignment": AlignmentTerm()}
