"""Prototypes: mean features of small groups of similar images, which identify no single image."""

import torch
from torch import Tensor
from torch.nn import functional

MIN_GROUP_SIZE = 4
POWER_ITERATION_COUNT = 8


def compute_prototypes(features: Tensor) -> Tensor:
    """Return unit vectors, each the mean of at least `MIN_GROUP_SIZE` distinct rows if possible."""
    pending, means = [functional.normalize(features.float()).unique(dim=0)], []
    while pending:
        group = pending.pop()
        if len(group) < 2 * MIN_GROUP_SIZE:
            means.append(group.mean(dim=0))
        else:
            pending += _bisect_group(group)
    return functional.normalize(torch.stack(means))


def _bisect_group(group: Tensor) -> list[Tensor]:
    """Split along the first principal component, where the between-group variance is highest."""
    centred = group - group.mean(dim=0)
    direction = centred[centred.norm(dim=1).argmax()]
    for _ in range(POWER_ITERATION_COUNT):
        direction = functional.normalize(centred @ direction @ centred, dim=0)
    projections, order = (centred @ direction).sort(stable=True)
    sizes = torch.arange(MIN_GROUP_SIZE, len(group) - MIN_GROUP_SIZE + 1)
    variances = projections.cumsum(dim=0)[sizes - 1] ** 2 / (sizes * (len(group) - sizes))
    size = int(sizes[variances.argmax()])
    return [group[order[:size]], group[order[size:]]]
