"""MuvoModule under a plain Trainer."""

import json
import math

import pytest
import torch
import wandb
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger, WandbLogger

from datamodules import ImageFolderDataModule
from datamodules.errors import InputError
from muvo import LossTerm, MuvoConfig, MuvoModule
from tests.helpers import create_small_backbone, read_csv
from tests.processes import run_two_ranks
from tests.wandb_files import read_wandb_rows

LABELLED_ONLY = {"first_view": "none", "second_view": "none", "consistency_weight": 0}
LABELLED_ONLY |= {"affinity_weight": 0, "clustering_weight": 0}


@pytest.fixture
def data(dataset):
    paths = {split: dataset / split for split in ("source", "target", "test")}
    return ImageFolderDataModule(**paths, validation=dataset / "test", batch_size=8)


def create_trainer(directory, *callbacks, **options):
    options = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"} | options
    return Trainer(default_root_dir=directory, callbacks=list(callbacks), **options)


@pytest.mark.parametrize(
    ("updates", "limits"),
    [(1, {"max_epochs": 3, "limit_train_batches": 8}), (2, {"max_steps": 24})],
)
def test_batches_and_schedules_advance_across_epochs(data, tmp_path, updates, limits):
    batches, rates = [], []

    def observe_step(trainer, module, outputs, batch, _):
        batches.append(batch.images["first"].sum().item())
        rates.append(trainer.optimizers[0].param_groups[1]["lr"])

    trainer = create_trainer(tmp_path, LambdaCallback(on_train_batch_end=observe_step), **limits)
    trainer.fit(MuvoModule(create_small_backbone(), 3, MuvoConfig(updates=updates)), data)
    assert len(set(batches)) == len(batches) == 24
    assert rates == pytest.approx(
        [0.015 * (1 + math.cos(math.pi * i / 24)) for i in range(24)], abs=1e-7
    )


def test_loggers_receive_the_curves(data, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    loggers = [CSVLogger(tmp_path), WandbLogger(save_dir=tmp_path, mode="offline")]
    trainer = create_trainer(tmp_path, max_epochs=2, limit_train_batches=2, logger=loggers)
    trainer.fit(MuvoModule(create_small_backbone(), 3), data)
    wandb.finish()
    csv_rows = read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    for key in ("train/loss", "train/consistency", "train/class_balance", "validation/accuracy"):
        values = [float(row[key]) for row in csv_rows if row[key]]
        assert len(values) == 2
        assert values == [row[key] for row in read_wandb_rows(tmp_path) if key in row]


def test_checkpoint_reloads_and_accuracy_matches_the_predictions(data, tmp_path):
    module = MuvoModule("test_resnet", 3, {"source_adaptation": 0.3}, pretrained=False)
    trainer = create_trainer(tmp_path, max_epochs=1)
    trainer.fit(module, data)
    loaded = MuvoModule.load_from_checkpoint(
        trainer.checkpoint_callback.best_model_path, "cpu"
    ).eval()
    assert loaded.config.source_adaptation == 0.3
    images, labels = map(torch.cat, zip(*data.test_dataloader(), strict=True))
    expected = (loaded(images).argmax(dim=1) == labels).float().mean().item()
    assert trainer.test(module, data, verbose=False) == [{"test/accuracy": pytest.approx(expected)}]
    pool = torch.cat([batch[0] for batch in data.predict_dataloader()])
    actual = torch.cat(trainer.predict(module, data))
    torch.testing.assert_close(actual, loaded(pool).softmax(dim=1), atol=1e-4, rtol=0)
    assert actual.shape == (60, 3)


def test_resume_from_a_standard_checkpoint_continues_the_batches(data, tmp_path):
    def fit(**options):
        batches = []
        observer = LambdaCallback(
            on_train_batch_start=lambda t, m, b, i: batches.append(b.images["weak"])
        )
        saver = ModelCheckpoint(tmp_path / "checkpoints", "{epoch}", save_top_k=-1)
        trainer = create_trainer(tmp_path, observer, saver, max_epochs=2)
        trainer.fit(MuvoModule(create_small_backbone(), 3), data, **options)
        return torch.stack(batches)

    assert torch.equal(fit()[8:], fit(ckpt_path=tmp_path / "checkpoints/epoch=0.ckpt"))


class DomainTerm(LossTerm):
    streams = {"source": True, "weak": True}

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(512))

    def forward(self, context):
        source, weak = (context.outputs[stream].features for stream in self.streams)
        return {"domain": ((source - weak) @ self.weight).square().mean()}


@pytest.mark.parametrize("updates", [1, 2])
def test_extra_term_gets_its_streams_and_trains_its_parameters(data, tmp_path, updates):
    term, streams = DomainTerm(), set()
    module = MuvoModule(create_small_backbone(), 3, LABELLED_ONLY | {"updates": updates}, [term])
    observer = LambdaCallback(
        on_train_batch_start=lambda t, m, batch, i: streams.update(batch.images)
    )
    create_trainer(tmp_path, observer, max_steps=2).fit(module, data)
    assert streams == {"source", "weak"}
    assert term.weight.grad.abs().sum() > 0 and term.weight.std() > 0


@pytest.mark.parametrize("count", [2, 4])
def test_another_class_count_is_rejected(data, tmp_path, count):
    with pytest.raises(InputError, match=f"num_classes is {count}, but the data has 3"):
        create_trainer(tmp_path, max_steps=1).fit(MuvoModule(create_small_backbone(), count), data)


DDP_SCRIPT = """
import json, torch, pytorch_lightning as pl
from datamodules import ImageFolderDataModule
from muvo import LossTerm, MuvoModule

class RankTerm(LossTerm):
    def forward(self, context):
        return {"rank": torch.tensor(float(torch.distributed.get_rank()))}

class BatchRecorder(pl.Callback):
    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        open(f"rank{trainer.global_rank}", "a").write(f"{batch.images['weak'].sum()}\\n")

data = ImageFolderDataModule("source", "target", test="test", batch_size=12)
backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 8))
model = MuvoModule(backbone, 3, extra_terms=[RankTerm()])
trainer = pl.Trainer(accelerator="cpu", devices=2, max_epochs=2, callbacks=[BatchRecorder()])
trainer.fit(model, data)
result = {"rank": trainer.callback_metrics["train/rank"].item(), **trainer.test(model, data)[0]}
if trainer.is_global_zero:
    images, labels = next(iter(torch.utils.data.DataLoader(data.test_dataloader().dataset, 21)))
    result["expected"] = (model(images).argmax(dim=1) == labels).float().mean().item()
    open("result.json", "w").write(json.dumps(result))
"""


def test_two_ranks_split_batches_and_reduce_metrics(dataset):
    # One misplaced test image makes the accuracy depend on whether any image is counted twice.
    (dataset / "test/red/red0.png").rename(dataset / "test/blue/red0.png")
    (dataset / "train.py").write_text(DDP_SCRIPT)
    run_two_ranks(dataset / "train.py")
    result = json.loads((dataset / "result.json").read_text())
    assert result["rank"] == 0.5
    assert 0 < result["test/accuracy"] == pytest.approx(result["expected"])
    batches = [line for rank in (0, 1) for line in (dataset / f"rank{rank}").read_text().split()]
    assert len(set(batches)) == len(batches) == 2 * 2 * 5
