"""Algorithm 1. The baselines are the same module with other loss terms."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import timm
import torch
from pydantic import TypeAdapter
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer
from torchmetrics.classification import MulticlassAccuracy

from muvo.config import PUBLISHED_STEPS, MuvoConfig, resolve_defaults
from muvo.forward import ModelOutput, forward_streams, freeze_running_stats
from muvo.head import CosineHead, TwinHead
from muvo.losses.views import compute_pseudo_labels
from muvo.metrics import ClassBalance
from muvo.schedules import Schedule
from muvo.step import Losses, LossTerm, StepContext, plan_updates
from muvo.terms import create_terms

SLA_INTERVAL = 500
Streams = Mapping[str, Tensor]


class MuvoModule(LightningModule):
    """`backbone` is a timm model name, or a module from images to features of shape (n, dim).

    The schedules span `steps` batches, which by default is the length of the Trainer's run.
    """

    is_static = True  # `run_step` has fixed shapes, and neither reads nor branches on a value.
    supported_baselines: tuple[str, ...] = ("none", "dann", "ape", "uodav2")

    def __init__(
        self,
        backbone: str | nn.Module,
        num_classes: int,
        config: MuvoConfig | Mapping[str, Any] | None = None,
        extra_terms: Iterable[LossTerm] = (),
        steps: int | None = None,
        pretrained: bool = True,
        feature_dim: int | None = None,
    ) -> None:
        super().__init__()
        self.config = TypeAdapter(MuvoConfig).validate_python(config or {})
        if self.config.baseline not in self.supported_baselines:
            expected = self.supported_baselines
            raise ValueError(f"{type(self).__name__} needs a `baseline` in {expected}.")
        config = asdict(self.config)  # Checkpoints must load with `weights_only=True`.
        self.save_hyperparameters(ignore=["extra_terms", *["backbone"] * callable(backbone)])
        self.automatic_optimization = False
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
        # The DataModule reads these and `streams`.
        self.warp, self.augment_labelled = self.config.warp, self.config.augment_labelled
        self.has_unused_parameters = self.config.baseline in ("uodav2", "decota")  # For DDP.
        self.extend_network(feature_dim)
        self.class_balance = ClassBalance(num_classes)
        self.accuracy = MulticlassAccuracy(num_classes, average="micro", ignore_index=-1)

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

    def configure_optimizers(self) -> Optimizer:
        head = [*self.head.parameters(), *self.terms.parameters()]
        groups = [{"params": list(self.backbone.parameters())}, {"params": head}]
        if self.config.optimizer == "adamw":
            return AdamW(groups, weight_decay=0.01, fused=True)
        optimizer = SGD(groups, momentum=0.9, nesterov=True, weight_decay=5e-4, fused=True)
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
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            features = data.predict(self.embed, "pool").to(self.device)
            centroids.update(features, self.head.classify(features).argmax(dim=1))

    def training_step(self, batch: Any, batch_idx: int) -> Losses:
        """`batch` is a pair of dicts by stream: images, and labels."""
        step = torch.full((), float(self.global_step), device=self.device)
        metrics: dict[str, Any] = dict(self.run_step(batch[0], batch[1], step))
        if "pseudo_labels" in metrics:
            self.class_balance.update(metrics.pop("pseudo_labels"))
            metrics["class_balance"] = self.class_balance
        values = {f"train/{name}": value for name, value in metrics.items()}
        self.log_dict(values, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)
        return {name: value for name, value in metrics.items() if isinstance(value, Tensor)}

    def run_step(self, images: Streams, labels: Streams, step: Tensor) -> dict[str, Tensor]:
        """Update the weights and the banks, and return the metrics. It can be a CUDA graph."""
        self._set_learning_rates(step)
        losses, outputs = Losses(), dict[str, ModelOutput]()
        context = StepContext(
            outputs, labels, step, self.schedule, self.head.classify, images, self
        )
        for index, (terms, streams) in enumerate(self.updates):
            outputs |= forward_streams(self._forward_all, images, streams, self.config.batch_norm)
            with torch.autocast(self.device.type, enabled=False):
                new_losses = {name: loss for term in terms for name, loss in term(context).items()}
                self._step_optimizer(new_losses, advances_global_step=index == 0)
            losses |= {name: loss.detach() for name, loss in new_losses.items()}
        losses["loss"] = torch.stack(list(losses.values())).sum()
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            losses |= self._measure_pseudo_labels(context) if "weak" in outputs else {}
            for term in self.terms.values():
                term.update_state(context)
        return losses

    def _set_learning_rates(self, step: Tensor, head_rate: float = 1.0) -> None:
        learning_rate = self.config.learning_rate * self.schedule.get_lr_factor(step)
        groups = self.trainer.optimizers[0].param_groups
        for group, multiplier in zip(groups, (self.config.backbone_rate, head_rate), strict=True):
            group["lr"] = multiplier * learning_rate

    def _step_optimizer(self, losses: Losses, advances_global_step: bool = True) -> None:
        """A later update bypasses Lightning's counter, so that `global_step` counts batches."""
        if not losses:
            return
        optimizer: Any = self.optimizers()
        optimizer.zero_grad()
        self.manual_backward(torch.stack(list(losses.values())).sum())
        if advances_global_step:
            optimizer.step()
        else:
            self.trainer.strategy.optimizer_step(optimizer.optimizer, lambda: None)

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
