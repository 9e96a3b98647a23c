"""DANN (Ganin et al., 2016): a domain discriminator behind a gradient reversal."""

import torch
from torch import nn
from torch.nn.functional import softplus

from muvo.losses.baselines import reverse_gradient
from muvo.step import Losses, LossTerm, StepContext

HIDDEN_DIM, RAMP_SLOPE = 512, 25  # The ramp is tanh(5 t / T), with T a fifth of the run.


class DomainTerm(LossTerm):
    streams = {"source": True, "weak": True}

    def __init__(self, backbone_dim: int | None) -> None:
        super().__init__()
        if backbone_dim is None:
            raise ValueError("baseline='dann' needs `feature_dim`, the backbone's output size.")
        self.discriminator = nn.Sequential(
            *(nn.Linear(backbone_dim, HIDDEN_DIM), nn.ReLU()),
            *(nn.Linear(HIDDEN_DIM, HIDDEN_DIM), nn.ReLU()),
            nn.Linear(HIDDEN_DIM, 1),
        )

    def forward(self, context: StepContext) -> Losses:
        coefficient = torch.tanh(RAMP_SLOPE * context.step / context.schedule.step_count)
        source, target = (
            self.discriminator(reverse_gradient(context.outputs[k].backbone_features, coefficient))
            for k in self.streams
        )
        return {"domain": (softplus(-source).mean() + softplus(target).mean()) / 2}
