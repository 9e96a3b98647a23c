"""Self-training under a plain Trainer, with a module that is not ours."""

import numpy as np
import pytest
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.loggers import CSVLogger
from torch import nn

from datamodules import ImageFolderDataModule
from peerreview import ReviewConfig, SelfTrainingCallback, SupervisedModule, TrainingConfig
from peerreview.callback import StopReason
from peerreview.review import ReviewDecision
from peerreview.semicircles.policy import RetryPolicy
from tests.helpers import create_small_backbone, read_csv


class ConstantClassifier(LightningModule):
    """Confidently predicts class 1, except in `unconfident_epochs`."""

    def __init__(self, unconfident_epochs):
        super().__init__()
        self.weight, self.unconfident_epochs = nn.Parameter(torch.zeros(3)), unconfident_epochs

    def forward(self, images):
        scale = 0.0 if self.current_epoch in self.unconfident_epochs else 9.0
        return torch.tensor([0, scale, 0]).expand(len(images), 3)

    def training_step(self, batch, batch_idx):
        _images, _labels = batch
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def create_trainer(*callbacks, **options):
    defaults = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", callbacks=list(callbacks), **defaults | options)


def fit_scripted(dataset, counts, max_rounds=10, unconfident_epochs=(), revise_labels=False):
    """The reviewer accepts `counts[i]` of the pool's 60 images in its i-th attempt."""
    counts = iter(counts)

    def review(labels, proposed, seed, scale):
        return ReviewDecision((proposed >= 0) & (np.cumsum(proposed >= 0) <= next(counts)))

    policy = RetryPolicy(review, ReviewConfig(), 0)
    callback = SelfTrainingCallback(
        max_rounds=max_rounds, policy=policy, revise_labels=revise_labels
    )
    data = ImageFolderDataModule(dataset / "source", dataset / "target")
    trainer = create_trainer(callback, max_epochs=50)
    trainer.fit(ConstantClassifier(unconfident_epochs), data)
    labels = data.label_store.labels[data.label_store.pool_indices]
    assert set(labels) <= {-1, 1}
    return trainer.current_epoch, (labels == 1).sum(), callback.stop_reason


@pytest.mark.parametrize(
    ("counts", "options", "expected"),
    [
        ([40, 20], {}, (3, 60, StopReason.ALL_LABELLED)),
        ([2, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0], {}, (3, 5, StopReason.REJECTED)),
        ([1, 1], {"max_rounds": 2}, (3, 2, StopReason.MAX_ROUNDS)),
        ([], {"max_rounds": 0}, (1, 0, StopReason.MAX_ROUNDS)),
        ([3], {"unconfident_epochs": (0, 1, 3)}, (4, 3, StopReason.LOW_CONFIDENCE)),
        ([60, 3], {"max_rounds": 2, "revise_labels": True}, (3, 3, StopReason.MAX_ROUNDS)),
    ],
)
def test_epoch_count_accepted_count_and_stop_reason(dataset, counts, options, expected):
    assert fit_scripted(dataset, counts, **options) == expected


@pytest.mark.parametrize("restart", [False, True])
def test_restart_resets_the_weights_in_each_round(restart):
    weights = []
    module = SupervisedModule(nn.Identity(), 2, TrainingConfig(restart=restart), steps_per_round=3)
    module(torch.eye(2))
    recorder = LambdaCallback(
        on_train_epoch_end=lambda *_: weights.append(module.head.weight.clone())
    )
    batches = torch.utils.data.DataLoader([(torch.eye(2), torch.tensor([0, 1]))] * 3, None)
    create_trainer(recorder, max_epochs=2).fit(module, batches)
    assert torch.equal(*weights) == restart


def test_plain_trainer_trains_on_accepted_labels_and_logs_reviews(dataset, tmp_path):
    torch.manual_seed(0)
    data = ImageFolderDataModule(
        dataset / "source", dataset / "target", test=dataset / "test", batch_size=6
    )
    module = SupervisedModule(create_small_backbone(), 3, TrainingConfig(learning_rate=0.03))
    callback = SelfTrainingCallback(ReviewConfig(neighbours=8), epochs_per_round=2)
    images, rates = [set(), set()], []

    def observe_step(trainer, module, batch, _):
        images[trainer.current_epoch // 2].update(batch.images.flatten(1).sum(dim=1).tolist())

    observer = LambdaCallback(
        on_train_batch_start=observe_step,
        on_before_optimizer_step=lambda t, m, optimizer: rates.append(
            optimizer.param_groups[0]["lr"]
        ),
    )
    logger = CSVLogger(tmp_path)
    trainer = create_trainer(callback, observer, max_epochs=4, logger=logger)
    trainer.fit(module, data)
    assert len(images[0]) == 24 < len(images[1])  # The source, and then accepted pool images too.
    assert rates[:20] == rates[20:] and rates[0] < rates[1] > rates[19]
    rows = read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert [bool(row["review/accepted"]) for row in rows if row["train/loss"]] == [False, True] * 2
    assert trainer.test(module, data, verbose=False)[0]["test/accuracy"] > 0.9
