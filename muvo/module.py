"""Algorithm 1. The baselines are the same module with other loss terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torchmetrics.classification import MulticlassAccuracy

from muvo.config import PUBLISHED_STEPS, MuvoConfig, create_config, resolve_defaults
from muvo.contract import BatchSpecFields, get_pool_data
from muvo.forward import ModelOutput, forward_streams, freeze_running_stats
from muvo.head import CosineHead, TwinHead
from muvo.losses.views import compute_pseudo_labels
from muvo.metrics import ClassBalance
from muvo.optimisation import Batch, MultiUpdateModule
from muvo.schedules import Schedule
from muvo.step import Losses, LossTerm, StepContext, Update, add_losses, join_contexts, plan_updates
from muvo.terms import create_terms

SLA_INTERVAL = 500


class MuvoModule(MultiUpdateModule):
    """`backbone` is a timm model name, or a module from images to features of shape (n, dim).

    The schedules span `steps` optimiser steps, which by default is the length of the Trainer's run.
    """

    is_static = True  # `run_step` has fixed shapes, and neither reads nor branches on a value.
    supported_baselines: tuple[str, ...] = ("none", "dann", "ape", "uodav2")

    def __init__(
        self,
        backbone: str | nn.Module,
        num_classes: int,
        # With the dict first, LightningCLI adds no defaults, which would override the preset.
        config: dict[str, Any] | MuvoConfig | None = None,
        extra_terms: Iterable[LossTerm] = (),
        steps: int | None = None,
        pretrained: bool = True,
        feature_dim: int | None = None,
        preset: str | None = None,
        optimizer: Callable[[Iterable], Optimizer] | None = None,
        scheduler: Callable[[Optimizer], LRScheduler] | None = None,
    ) -> None:
        super().__init__()
        self.config = create_config(config, preset)
        self._create_optimizer, self._create_scheduler = optimizer, scheduler
        self._scheduled_optimizer: Optimizer | None = None  # Its learning rates follow `config`.
        if self.config.baseline not in self.supported_baselines:
            expected = self.supported_baselines
            raise ValueError(f"{type(self).__name__} needs a `baseline` in {expected}.")
        config = asdict(self.config)  # Checkpoints must load with `weights_only=True`.
        ignored = ["extra_terms", "optimizer", "scheduler"]
        self.save_hyperparameters(ignore=[*ignored, "backbone"] if callable(backbone) else ignored)
        self.hparams["config"] = config  # LightningCLI would store it without the preset's values.
        if isinstance(backbone, str):
            backbone = timm.create_model(backbone, pretrained, num_classes=0)
            feature_dim = getattr(backbone, "head_hidden_size", None)
        head_type = TwinHead if self.config.baseline == "uodav2" else CosineHead
        self.backbone: Any = backbone
        self.head: Any = head_type(feature_dim, num_classes)
        self._set_step_count(steps or PUBLISHED_STEPS)
        dims = CosineHead.EMBEDDING_DIM, feature_dim
        self.terms: Any = create_terms(self.schedule.config, num_classes, *dims)
        self.terms.update({f"extra{index}": term for index, term in enumerate(extra_terms)})
        self.updates = plan_updates(self.terms.values(), self.config.updates)
        self.streams = {stream for update in self.updates for stream in update.requires_grad}
        self.streams |= {s for u in self.updates for term in u.terms for s in term.image_streams}
        self.has_unused_parameters = self.config.baseline in ("uodav2", "decota")  # For DDP.
        self.extend_network(feature_dim)
        self.class_balance = ClassBalance(num_classes)
        self.accuracy = MulticlassAccuracy(num_classes, average="micro", ignore_index=-1)

    @classmethod
    def load_from_checkpoint(cls, *arguments: Any, **options: Any) -> Self:
        """The checkpoint has the weights, so none are downloaded."""
        return super().load_from_checkpoint(*arguments, **{"pretrained": False, **options})

    @property
    def batch_spec(self) -> BatchSpecFields:
        config = self.config
        return BatchSpecFields(
            streams=self.streams, warp=config.warp, augment_labelled=config.augment_labelled
        )

    def extend_network(self, feature_dim: int | None) -> None:
        """A subclass may replace or extend the backbone, the head and the streams here."""

    def _set_step_count(self, step_count: int) -> None:
        config = resolve_defaults(self.config, self.hparams["num_classes"], step_count)
        self.schedule = Schedule(config, step_count)

    def forward(self, images: Tensor) -> Tensor:
        """Return logits of shape (n, num_classes)."""
        return self.head(self.backbone(images))

    def compute_logits(self, images: Tensor) -> Tensor:
        """A term's own pass: in the Trainer's precision, and with no running statistic updated."""
        with self.trainer.precision_plugin.forward_context(), freeze_running_stats(len(images)):
            return self(images)

    def embed(self, images: Tensor) -> Tensor:
        return self.head.embed(self.backbone(images))

    def _forward_all(self, images: Tensor) -> ModelOutput:
        backbone_features = self.backbone(images).float()
        features = self.head.embed(backbone_features)
        return ModelOutput(features, self.head.classify(features), backbone_features)

    def configure_optimizers(self) -> Any:
        if self._create_optimizer:
            optimizer = self._create_optimizer(self.parameters())
        else:
            optimizer = self._create_default_optimizer()
        if self._create_scheduler:
            scheduler = {"scheduler": self._create_scheduler(optimizer), "interval": "step"}
            return {"optimizer": optimizer, "lr_scheduler": scheduler}
        self._scheduled_optimizer = None if self._create_optimizer else optimizer
        return optimizer

    def _create_default_optimizer(self) -> Optimizer:
        config, head = self.config, [*self.head.parameters(), *self.terms.parameters()]
        backbone_rate = config.backbone_rate * config.learning_rate
        groups = [
            {"params": list(self.backbone.parameters()), "lr": backbone_rate},
            {"params": head, "lr": config.learning_rate},
        ]
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = not (self._trainer and self.trainer.gradient_clip_val)
        if config.optimizer == "adamw":
            return AdamW(groups, weight_decay=0.01, fused=fused)
        optimizer = SGD(groups, momentum=0.9, nesterov=True, weight_decay=5e-4, fused=fused)
        for parameter in self.parameters():  # Fused SGD fails if some first get a gradient later.
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimizer

    def on_train_start(self) -> None:
        step_count = self.hparams["steps"] or self.trainer.estimated_stepping_batches
        if not 0 < step_count < float("inf"):
            raise ValueError("The Trainer has no step limit. Pass `steps` to MuvoModule.")
        self._set_step_count(int(step_count))

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        centroids = self.config.source_adaptation and self.terms["supervised"].centroids
        if centroids and self.schedule.should_predict_pool(self.global_step, SLA_INTERVAL):
            features = get_pool_data(self.trainer).predict(self.embed, "pool").to(self.device)
            centroids.update(features, self.head.classify(features).argmax(dim=1))

    def training_step(self, batch: Any, batch_idx: int) -> Losses | None:
        """`batch` is a pair of dicts by stream: images, and labels."""
        if not (batches := self.collect_batches(batch, batch_idx)):
            return None
        step = torch.full((), float(self.global_step), device=self.device)
        metrics: dict[str, Any] = dict(self.run_step(batches, step))
        if "pseudo_labels" in metrics:
            self.class_balance.update(metrics.pop("pseudo_labels"))
            metrics["class_balance"] = self.class_balance
        values = {f"train/{name}": value for name, value in metrics.items()}
        self.log_dict(values, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)
        return {name: value for name, value in metrics.items() if isinstance(value, Tensor)}

    def run_step(self, batches: Sequence[Batch], step: Tensor) -> dict[str, Tensor]:
        """Update the weights and the banks, and return the metrics. It can be a CUDA graph."""
        self._set_learning_rates(step)
        contexts = [
            StepContext({}, labels, step, self.schedule, self.head.classify, images, self)
            for images, labels in batches
        ]
        losses = Losses()
        for index, update in enumerate(self.updates):
            by_batch = (self._compute_losses(update, context) for context in contexts)
            add_losses(losses, self.run_update(by_batch, len(batches), is_first=index == 0))
        losses["loss"] = torch.stack(list(losses.values())).sum()
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            context = join_contexts(contexts)
            if "weak" in context.outputs:
                losses |= self._measure_pseudo_labels(context)
            for term in self.terms.values():
                term.update_state(context)
        return losses

    def _compute_losses(self, update: Update, context: StepContext) -> Losses:
        streams, mode, losses = update.requires_grad, self.config.batch_norm, Losses()
        context.outputs.update(forward_streams(self._forward_all, context.images, streams, mode))
        with torch.autocast(self.device.type, enabled=False):
            for term in update.terms:
                add_losses(losses, term(context))
        return losses

    def _set_learning_rates(self, step: Tensor, head_rate: float = 1.0) -> None:
        """A user's own optimiser or scheduler keeps its rates."""
        optimizer = self.trainer.optimizers[0]
        if optimizer is not self._scheduled_optimizer or self.trainer.lr_scheduler_configs:
            return
        learning_rate = self.config.learning_rate * self.schedule.get_lr_factor(step)
        multipliers = self.config.backbone_rate, head_rate
        for group, multiplier in zip(optimizer.param_groups, multipliers, strict=False):
            group["lr"] = multiplier * learning_rate

    def _measure_pseudo_labels(self, context: StepContext) -> dict[str, Tensor]:
        if "first" in self.terms:
            labels, mask = self.terms["first"].compute_pseudo_labels(context)
        else:
            logits = context.outputs["weak"].logits
            labels, mask = compute_pseudo_labels(logits, context.config.threshold)
        return {"confident_share": mask.float().mean(), "pseudo_labels": labels}

    def validation_step(self, batch: Any, batch_idx: int, split: str = "validation") -> None:
        self.accuracy.update(self(batch[0]), batch[1])
        self.log(f"{split}/accuracy", self.accuracy, prog_bar=True)

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx, "test")

    def predict_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Return class probabilities."""
        return self(batch[0]).softmax(dim=1)
