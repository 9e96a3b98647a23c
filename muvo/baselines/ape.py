"""APE (Kim and Kim, 2020): attract, perturb and explore."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from muvo.losses import baselines
from muvo.step import Losses, LossTerm, StepContext

WEIGHT, MAX_ENTROPY = 10, 0.5
BANDWIDTHS = [2 * sigma**2 for sigma in (1, 2, 5, 10)]
NOISE_NORM, PERTURBATION_NORM, REFERENCE_SIZE = 1, 25, 224  # For normalised images.


class AttractionTerm(LossTerm):
    """Attraction, by MMD between the labelled images and the pool, and exploration."""

    streams, update_index = {"source": True, "labelled": True, "weak": True}, 0

    def forward(self, context: StepContext) -> Losses:
        labelled = torch.cat([context.outputs[stream].features for stream in context.labels])
        features, logits, _ = context.outputs["weak"]
        losses = functional.cross_entropy(logits, logits.argmax(dim=1), reduction="none")
        is_selected = baselines.compute_entropies(logits) < MAX_ENTROPY
        return {
            "attraction": WEIGHT * baselines.compute_squared_mmd(labelled, features, BANDWIDTHS),
            "exploration": baselines.compute_masked_mean(losses, is_selected),
        }


class PerturbationTerm(LossTerm):
    """Predictions on target images must not change under a perturbation that raises entropy."""

    image_streams, update_index = ("labelled", "weak"), 1

    def forward(self, context: StepContext) -> Losses:
        images = torch.cat([context.images[k] for k in self.image_streams if k in context.images])
        std = getattr(context.module.backbone, "std", 1.0)  # If it normalises its own inputs.

        def compute_logits(offset: Tensor) -> Tensor:
            return context.module.compute_logits(images + std * offset)

        noise = _scale_to_norm(torch.randn(images.shape, device=images.device), NOISE_NORM)
        with torch.no_grad():
            clean = context.module.compute_logits(images)
        perturbed = compute_logits(compute_perturbation(compute_logits, noise))
        divergence = baselines.compute_kl_divergences(clean, perturbed).mean()
        return {"perturbation": WEIGHT * divergence / clean.shape[1]}


def compute_perturbation(compute_logits: Callable[[Tensor], Tensor], noise: Tensor) -> Tensor:
    """Return the direction in which entropy rises fastest at the offset `noise`."""
    noise = noise.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(baselines.compute_entropy(compute_logits(noise)), noise)
    return _scale_to_norm(gradient, PERTURBATION_NORM)


def _scale_to_norm(values: Tensor, norm: float) -> Tensor:
    """The norm grows with the image's side, which keeps the change in each pixel constant."""
    unit = functional.normalize(values, dim=(1, 2, 3), eps=1e-20)  # type: ignore[arg-type]
    return unit * (norm * values.shape[-1] / REFERENCE_SIZE)
