"""The self-training loop: train, propose pseudo-labels, review them, and train again."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import entropy
from torch import Tensor
from torch.nn import functional

from peerreview.config import UNLABELLED, ReviewConfig
from peerreview.contract import PoolData
from peerreview.framework import pl
from peerreview.representations import compute_thumbnails, project_with_pca
from peerreview.review import ReviewPolicy, ReviewResult
from peerreview.semicircles.embeddings import IvisEmbedder, TsneEmbedder
from peerreview.semicircles.policy import RetryPolicy, SemicircleReviewer, accept_all

# Called at the end of each round with its review, if there was one, and the review's metrics.
RoundListener = Callable[[pl.Trainer, ReviewResult | None, dict[str, float]], None]


class StopReason(StrEnum):
    ALL_LABELLED = "every pool image has a label"
    MAX_ROUNDS = "it reached the limit on rounds"
    LOW_CONFIDENCE = "too few of the remaining images were confident"
    REJECTED = "every review attempt accepted too few labels"


@dataclass(eq=False)
class SelfTrainingCallback(pl.Callback):
    """Reviews the pool after every `epochs_per_round` epochs, and stops training when done.

    The module's `forward` must return logits, and the DataModule stores the pseudo-labels. A
    `policy` replaces the one in `config`. With `revise_labels`, each review starts from none.
    """

    config: ReviewConfig = field(default_factory=ReviewConfig)
    epochs_per_round: int = 1
    max_rounds: int | None = None
    seed: int = 0
    policy: ReviewPolicy | None = None
    revise_labels: bool = False

    def __post_init__(self) -> None:
        self.succeeded = False
        self.stop_reason: str | None = None
        self.listeners: list[RoundListener] = []

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        if not isinstance(trainer, pl.Trainer):
            raise TypeError(
                f"SelfTrainingCallback uses {pl.__name__}, and the Trainer does not. Import your "
                "Lightning package before reshift's packages, and import only one."
            )
        data = getattr(trainer, "datamodule", None)
        if not isinstance(data, PoolData):
            raise ValueError(
                "SelfTrainingCallback needs an AdaptationDataModule in `fit`, or a "
                "DatasetDataModule over your own Datasets."
            )
        self._data = data
        self._policy = self.policy or self._create_policy(pl_module)

    def _create_policy(self, module: Any) -> ReviewPolicy:
        config, data = self.config, self._data
        if config.reviewer == "panel":
            raise ValueError("reviewer='panel' needs a `policy`.")
        if config.reviewer == "accept-all":
            return RetryPolicy(accept_all, config, self.seed)
        # Copied before a checkpoint is restored, so these are the initial weights.
        backbone: Any = deepcopy(module.backbone).eval() if config.view == "features" else None

        def get_vectors(indices: np.ndarray) -> Tensor:
            if backbone is None:
                return compute_thumbnails(data.pixels[indices])
            inputs = data.preprocess(data.inputs[indices].to(module.device))
            return functional.normalize(backbone.to(module.device)(inputs).float()).cpu()

        embedder_type = TsneEmbedder if config.embedding == "tsne" else IvisEmbedder
        get_components = partial(project_with_pca, get_vectors, len(data.pixels))
        embedder = embedder_type(get_components, config.neighbours)
        return RetryPolicy(SemicircleReviewer(embedder, config.radius), config, self.seed)

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        trainer.should_stop = self.stop_reason is not None  # Lightning does not save this flag.

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        round_index, epoch_in_round = divmod(trainer.current_epoch, self.epochs_per_round)
        if epoch_in_round < self.epochs_per_round - 1:
            return
        review, self.stop_reason = self._review_round(trainer, round_index)
        trainer.should_stop |= self.stop_reason is not None
        metrics = self._compute_metrics(review) if review else {}
        pl_module.log_dict({f"review/{k}": float(v) for k, v in metrics.items()}, sync_dist=True)
        for listener in self.listeners:
            listener(trainer, review, metrics)

    def _review_round(
        self, trainer: pl.Trainer, index: int
    ) -> tuple[ReviewResult | None, str | None]:
        store = self._data.label_store
        is_last = self.max_rounds is not None and index >= self.max_rounds
        if self.revise_labels and not is_last:
            store.clear_pseudo_labels()
        indices = store.get_unlabelled_indices()
        if not len(indices) and not (is_last and self.revise_labels):
            return None, StopReason.ALL_LABELLED
        if is_last:
            return None, StopReason.MAX_ROUNDS
        probabilities = self._data.predict(trainer.lightning_module, indices).softmax(dim=1).numpy()
        review: Any = None
        if trainer.is_global_zero:
            review = self._policy(store.labels.copy(), indices, probabilities, index)
        review = trainer.strategy.broadcast(review)
        if review.attempt_count == 0:  # Before the first success, this calls for more training.
            return review, StopReason.LOW_CONFIDENCE if self.succeeded else None
        if not len(accepted := np.flatnonzero(review.decision.accepted)):
            return review, StopReason.REJECTED
        store.add_pseudo_labels(accepted, review.proposed[accepted])
        self.succeeded = True
        return review, None

    def _compute_metrics(self, review: ReviewResult) -> dict[str, float]:
        accepted, _, semicircles = review.decision
        metrics: dict[str, float] = {
            "confident": int(np.count_nonzero(review.proposed != UNLABELLED)),
            "tries": review.attempt_count,
            "accepted": int(accepted.sum()),
            "open": len(self._data.label_store.get_unlabelled_indices()),
        }
        if accepted.any():  # 1 for uniform classes, and 1/C for a single class.
            perplexity = np.exp(entropy(np.bincount(review.proposed[accepted])))
            metrics["class_balance"] = float(perplexity) / len(self._data.classes)
        if semicircles is not None:
            metrics["empty_semicircles"] = int((semicircles.radii == 0).sum())
        return metrics

    def state_dict(self) -> dict[str, Any]:
        reason = self.stop_reason and str(self.stop_reason)  # `weights_only` rejects enums.
        return {"stop_reason": reason, "succeeded": self.succeeded}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stop_reason, self.succeeded = state_dict["stop_reason"], state_dict["succeeded"]
