"""A user's own losses, optimiser, scheduler, clipping and accumulation."""

from copy import deepcopy
from functools import partial

import huggingface_hub
import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback
from torch import nn
from torch.optim import SGD, AdamW
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.utils.data import DataLoader

from muvo import LossTerm, MuvoConfig, MuvoModule
from peerreview import SupervisedModule
from tests.muvo.test_module import create_trainer


def create_backbone():
    return nn.Sequential(nn.Flatten(), nn.Linear(12, 8), nn.Tanh())


def create_loader(batch_size, step_count=4):
    """Each step has the same eight images for every batch size."""
    generator, count = torch.Generator().manual_seed(0), 8 * step_count
    streams = ("source", "labelled", "weak", "first", "second")
    images = {stream: torch.randn(count, 3, 2, 2, generator=generator) for stream in streams}
    labels = {stream: torch.randint(3, (count,), generator=generator) for stream in streams[:2]}
    items = [
        [{k: v[i] for k, v in part.items()} for part in (images, labels)] for i in range(count)
    ]
    return DataLoader(items, batch_size)


def record_rates(module, directory, loader=None, **options):
    rates = []

    def record(trainer, *_):
        rates.append([float(group["lr"]) for group in trainer.optimizers[0].param_groups])

    observer = LambdaCallback(on_before_optimizer_step=record)
    create_trainer(directory, observer, **options).fit(module, loader or create_loader(8, 2))
    return rates


@pytest.mark.parametrize("updates", [1, 2])
def test_two_half_batches_equal_one_whole_batch(tmp_path, updates):
    # CDAC's loss is a mean over pairs. With two negatives of three classes, none is random.
    config = {"updates": updates, "negatives": 2, "threshold": 0.3, "warm_up": 0.25}
    torch.manual_seed(0)
    whole = MuvoModule(create_backbone(), 3, config, feature_dim=8, preset="paper")
    halves, initial = deepcopy(whole), deepcopy(whole.state_dict())
    trainers = [create_trainer(tmp_path, max_epochs=1, accumulate_grad_batches=n) for n in (1, 2)]
    trainers[0].fit(whole, create_loader(8))
    trainers[1].fit(halves, create_loader(4))
    assert trainers[0].global_step == trainers[1].global_step == 4
    assert trainers[0].callback_metrics["train/first_debiased"] > 0
    assert whole.terms["affinity"].prototypes.values.any()
    torch.testing.assert_close(trainers[1].callback_metrics, trainers[0].callback_metrics)
    torch.testing.assert_close(halves.state_dict(), whole.state_dict())
    assert not torch.allclose(whole.backbone[1].weight, initial["backbone.1.weight"], atol=1e-3)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("optimizer", [None, partial(SGD, lr=0.1)])
def test_each_update_is_clipped_also_in_a_second_fit(tmp_path, precision, optimizer):
    module = MuvoModule(create_backbone(), 3, {"updates": 2}, feature_dim=8, optimizer=optimizer)
    norms = []

    def measure_norm(optimizer, *_):
        gradients = [p.grad for p in module.parameters() if p.grad is not None]
        norms.append(float(nn.utils.get_total_norm(gradients)))

    def add_hook(trainer, _):
        trainer.optimizers[0].register_step_post_hook(measure_norm)

    for _ in range(2):
        options = {"max_steps": 2, "gradient_clip_val": 1e-3, "precision": precision}
        trainer = create_trainer(tmp_path, LambdaCallback(on_train_start=add_hook), **options)
        trainer.fit(module, create_loader(8))
    assert norms == pytest.approx([1e-3] * 8, rel=0.01)


def test_a_users_optimiser_and_scheduler_keep_their_rates(tmp_path):
    def create(**options):
        return MuvoModule(create_backbone(), 3, feature_dim=8, **options)

    optimizer, scheduler = partial(AdamW, lr=0.5), partial(StepLR, step_size=1, gamma=0.5)
    assert record_rates(create(optimizer=optimizer), tmp_path, max_epochs=1) == [[0.5]] * 2
    rates = record_rates(create(optimizer=optimizer, scheduler=scheduler), tmp_path, max_epochs=2)
    assert rates == [[0.5], [0.25], [0.125], [0.0625]]
    rates = record_rates(create(scheduler=scheduler), tmp_path, max_epochs=1)
    assert rates == [[0.003, 0.03], [0.0015, 0.015]]


@pytest.mark.parametrize("module_type", [MuvoModule, SupervisedModule])
@pytest.mark.parametrize("is_plateau", [False, True])
def test_an_overridden_configure_optimizers_is_respected(tmp_path, module_type, is_plateau):
    class UserModule(module_type):
        def configure_optimizers(self):
            parts = ((self.backbone, 0.2), (self.head, 0.4))
            optimizer = SGD([{"params": part.parameters(), "lr": rate} for part, rate in parts])
            scheduler = StepLR(optimizer, 1, gamma=0.5)
            if is_plateau:  # No loss is ever an improvement on the first.
                scheduler = ReduceLROnPlateau(optimizer, "max", 0.5, patience=0, threshold=1e9)
            config = {"scheduler": scheduler, "monitor": "train/loss"}
            return {"optimizer": optimizer, "lr_scheduler": config}

    loader = None if module_type is MuvoModule else DataLoader([(torch.ones(3, 2, 2), 0)] * 2)
    rates = record_rates(
        UserModule(create_backbone(), 3, feature_dim=8), tmp_path, loader, max_epochs=3
    )
    factors = (1, 1, 0.5) if is_plateau else (1, 0.5, 0.25)
    assert rates == [[0.2 * factor, 0.4 * factor] for factor in factors for _ in range(2)]


@pytest.mark.parametrize(("name", "updates"), [("consistency", 1), ("source", 2), ("loss", 1)])
def test_a_term_cannot_replace_another(tmp_path, name, updates):
    class RepeatedTerm(LossTerm):
        streams = {"weak": True}

        def forward(self, context):
            return {name: context.outputs["weak"].logits.mean()}

    module = MuvoModule(create_backbone(), 3, {"updates": updates}, [RepeatedTerm()], feature_dim=8)
    with pytest.raises(ValueError, match=rf"returns \['{name}'\]"):
        create_trainer(tmp_path, max_steps=1).fit(module, create_loader(8))


def test_config_overrides_a_named_preset():
    for config in ({"threshold": 0.5}, MuvoConfig(threshold=0.5)):
        actual = MuvoModule(create_backbone(), 3, config, preset="released").config
        assert (actual.threshold, actual.updates, actual.source_adaptation) == (0.5, 2, 0.3)
    with pytest.raises(ValueError, match="Choose from: s\\+t, paper"):
        MuvoModule(create_backbone(), 3, preset="best")


@pytest.mark.parametrize("module_type", [MuvoModule, SupervisedModule])
def test_loading_a_checkpoint_fetches_no_weights(tmp_path, monkeypatch, module_type):
    module = module_type("test_resnet", 3, pretrained=False)
    hyperparameters = {**module.hparams, "pretrained": True}
    checkpoint = {"state_dict": module.state_dict(), "hyper_parameters": hyperparameters}
    torch.save(checkpoint | {"pytorch-lightning_version": "2.6.0"}, tmp_path / "a.ckpt")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    loaded = module_type.load_from_checkpoint(tmp_path / "a.ckpt")
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())
