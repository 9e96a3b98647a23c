"""S3D (Yoon, Kang and Cho, 2022): self-distillation from a student restyled as its teacher."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from muvo.contract import get_pool_data
from muvo.forward import freeze_running_stats
from muvo.losses.baselines import compute_kl_divergences, compute_masked_mean
from muvo.module import MuvoModule
from muvo.optimisation import Batch
from muvo.step import Losses

STAGE_NAMES = ("layer1", "layer2", "layer3", "layer4")
TEMPERATURE, BETA_CONCENTRATION, INITIAL_WEIGHT, REFRESH_INTERVAL = 4, 0.1, 0.9, 100


class UnsupportedBackboneError(ValueError):
    pass


def compute_style(maps: Tensor) -> Tensor:
    """Return the spatial mean and deviation, of shape (2, n, channels, 1, 1)."""
    variance, mean = torch.var_mean(maps.detach().float(), dim=(2, 3), keepdim=True)
    return torch.stack([mean, (variance.nan_to_num() + 1e-6).sqrt()])  # NaN for a 1x1 map.


def transfer_style(maps: Tensor, teacher_style: Tensor, weights: Tensor) -> Tensor:
    """`weights`, one per image, interpolate from each map's own style to its teacher's."""
    style = compute_style(maps)
    mean, deviation = style.lerp(teacher_style, weights.view(-1, 1, 1, 1))
    return (deviation * (maps - style[0]) / style[1] + mean).to(maps.dtype)


def get_distillation_weight(progress: float) -> float:
    """The released code starts from 1.5 times the test accuracy, which leaks test labels."""
    position = math.atanh(INITIAL_WEIGHT) / 4 + progress
    return math.tanh(4 * position) if position < 1 else 1.0


class StudentSet(nn.Module):
    """The pool images that are reliable enough to be students, with their predicted classes."""

    def __init__(self) -> None:
        super().__init__()
        self.min_margin = nn.Buffer(torch.zeros(()))
        self.labels = torch.tensor([-1])  # Not a buffer: it has the pool's size. -1 is ineligible.

    def get_extra_state(self) -> Tensor:
        return self.labels

    def set_extra_state(self, state: Tensor) -> None:
        self.labels = state

    def update(self, logits: Tensor, threshold: float, is_first: bool) -> None:
        margins = -logits.topk(2).values.diff()[:, 0]
        if is_first:
            self.min_margin.copy_(margins.mean())
        confidence, labels = logits.softmax(dim=1).max(dim=1)
        self.labels = labels.where((margins > self.min_margin) | (confidence > threshold), -1)

    def sample(self, teacher_labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return a pool index for each teacher, and a mask of those whose class has a student."""
        matches = self.labels.to(teacher_labels.device) == teacher_labels[:, None]
        scores = torch.rand(matches.shape, device=matches.device) + matches
        return scores.argmax(dim=1), matches.any(dim=1)


class S3dModule(MuvoModule):
    """Warm-up is S+T. After it, each labelled image teaches a pool image of its class."""

    is_static, supported_baselines = False, ("s3d",)

    def extend_network(self, feature_dim: int | None) -> None:
        self.students = StudentSet()
        networks = (m for m in self.backbone.modules() if all(hasattr(m, n) for n in STAGE_NAMES))
        if (network := next(networks, None)) is None:
            raise UnsupportedBackboneError(f"S3D needs a ResNet, with the stages {STAGE_NAMES}.")
        self._stages = [getattr(network, name) for name in STAGE_NAMES]

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        step, schedule = self.global_step, self.schedule
        if schedule.should_predict_pool(step, REFRESH_INTERVAL):
            logits = get_pool_data(self.trainer).predict(self, "pool").to(self.device)
            self.students.update(
                logits, schedule.config.threshold or 0, step == schedule.warm_up_steps
            )

    def run_step(self, batches: Sequence[Batch], step: Tensor) -> dict[str, Tensor]:
        self._set_learning_rates(step)
        losses = self.run_update(map(self._compute_batch_losses, batches), len(batches))
        return losses | {"loss": torch.stack(list(losses.values())).sum()}

    def _compute_batch_losses(self, batch: Batch) -> Losses:
        images, labels = batch
        teachers, targets = (torch.cat([x[k] for k in labels]) for x in (images, labels))
        styles: list[Tensor] = []
        with self._hook_stages(lambda _, maps: styles.append(compute_style(maps))):
            losses = {"teachers": cross_entropy(self(teachers), targets)}
        start, data = self.schedule.warm_up_steps, get_pool_data(self.trainer)
        if self.global_step >= start:
            indices, mask = self.students.sample(targets)
            students = data.load_weak_views(indices + int(data.label_store.pool_indices[0]))
            beta = torch.distributions.Beta(BETA_CONCENTRATION, BETA_CONCENTRATION)
            weights = beta.sample(torch.Size([len(styles), len(students)])).to(self.device)
            losses |= self.compute_student_losses(students, mask, styles, weights)
            progress = (self.global_step - start) / (self.schedule.step_count - start)
            losses["distillation"] = losses["distillation"] * get_distillation_weight(progress)
        return losses

    def compute_student_losses(
        self, students: Tensor, mask: Tensor, styles: list[Tensor], weights: Tensor
    ) -> Losses:
        """`styles` are the teachers', and `weights` has shape (stages, images)."""
        restyle = self._hook_stages(lambda i, maps: transfer_style(maps, styles[i], weights[i]))
        with torch.no_grad(), restyle, freeze_running_stats(len(students)):
            assistant = self(students)
        logits = self(students)
        confidence, labels = logits.detach().softmax(dim=1).max(dim=1)
        losses = confidence * cross_entropy(logits, labels, reduction="none")
        divergences = compute_kl_divergences(assistant / TEMPERATURE, logits / TEMPERATURE)
        return {
            "students": compute_masked_mean(losses, mask),
            "distillation": TEMPERATURE**2 * compute_masked_mean(divergences, mask),
        }

    @contextmanager
    def _hook_stages(self, function: Callable[[int, Tensor], Tensor | None]) -> Iterator[None]:
        """`function` gets each stage's index and output, and may return a replacement."""

        def call_function(index: int, module: nn.Module, inputs: Any, maps: Tensor) -> Any:
            return function(index, maps)

        with ExitStack() as stack:
            for index, stage in enumerate(self._stages):
                stack.enter_context(stage.register_forward_hook(partial(call_function, index)))
            yield
