"""Every step-dependent value. The zero-based step is a tensor, so that no Python code branches."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from muvo.config import MuvoConfig

BANK_FILLING_STEPS, ADAM_RAMP_STEPS = 2000, 20


class Schedule(NamedTuple):
    config: MuvoConfig
    step_count: int

    @property
    def warm_up_steps(self) -> int:
        return round(self.config.warm_up * self.step_count)

    def is_warm_up_complete(self, step: Tensor) -> Tensor:
        return step >= self.warm_up_steps

    def get_lr_factor(self, step: Tensor) -> Tensor:
        ramp = (
            ((step + 1) / ADAM_RAMP_STEPS).clamp_max(1) if self.config.optimizer == "adamw" else 1
        )
        if self.config.schedule == "cosine":
            return ramp * (1 + torch.cos(math.pi * step / self.step_count)) / 2
        if self.config.schedule == "inverse-restart":
            step = step - self.warm_up_steps * self.is_warm_up_complete(step)
        return ramp * (1 + 0.0001 * step) ** -0.75

    def get_ramp_weight(self, step: Tensor) -> Tensor:
        """Stays at 1 after the ramp-up, where the paper's formula would decrease again."""
        length = min(self.warm_up_steps, self.config.longest_ramp or self.step_count)
        return torch.exp(-5 * ((length - step).clamp_min(0) / max(length, 1)) ** 2)

    def should_update_bank(self, step: Tensor) -> Tensor:
        return step >= self.warm_up_steps - BANK_FILLING_STEPS

    def should_predict_pool(self, step: int, max_interval: int) -> bool:
        """The pool is predicted between steps, from the end of warm-up."""
        interval = min(max_interval, math.ceil(self.step_count / 4))
        return step >= self.warm_up_steps and (step - self.warm_up_steps) % interval == 0
