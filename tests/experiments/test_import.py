"""A checkpoint from a plain Trainer becomes a run."""

import pytest
import timm
import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import reshift
from datamodules import DatasetDataModule, ImageFolderDataModule
from experiments.cli.main import main
from muvo import DecotaModule, MuvoModule
from peerreview import SupervisedModule
from tests.cli import read_usage_error
from tests.helpers import create_small_backbone, read_csv
from tests.muvo.test_module import create_trainer

QUIET = {"wandb": "disabled", "report": False, "precision": 32}


def fit_module(module, data, directory):
    trainer = create_trainer(directory, max_steps=3, enable_checkpointing=False)
    trainer.fit(module, data)
    trainer.save_checkpoint(directory / "mine.ckpt")
    return directory / "mine.ckpt", torch.cat(trainer.predict(module, data))


@pytest.mark.parametrize(
    ("module_type", "options"),
    [
        (SupervisedModule, {}),
        (MuvoModule, {"preset": "uodav2"}),
        (DecotaModule, {"preset": "decota"}),
    ],
)
def test_the_run_predicts_as_the_module(dataset, tmp_path, module_type, options):
    paths = {"source": dataset / "source", "target": dataset / "target", "labels": dataset / "test"}
    data = ImageFolderDataModule(**paths, crop_ratio=1, batch_size=4)
    module = module_type("test_resnet", 3, pretrained=False, **options)
    file, expected = fit_module(module, data, tmp_path)
    is_full = module_type is SupervisedModule
    flags = "--precision=32", "--wandb=disabled", f"--report={is_full}"
    assert main(["import", str(file), f"--out={tmp_path}/run", *flags]) == 0
    files = [dataset / "target" / name for name in data.splits.images["pool"].names]
    predictions = reshift.Predictor(tmp_path / "run", "32").predict(files)
    actual = torch.tensor([list(prediction.probabilities.values()) for prediction in predictions])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    if is_full:
        assert main(["audit", f"{tmp_path}/run"]) == 0
        assert main(["report", f"{tmp_path}/run", f"--out={tmp_path}/report"]) == 0


def test_a_datasets_class_order_and_normalisation_are_kept(dataset, tmp_path):
    steps = [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.1] * 3, [0.9] * 3),
    ]
    source, target = (ImageFolder(dataset / name) for name in ("source", "target"))
    classes = ["z", "a", "m"]
    data = DatasetDataModule(source, target, classes=classes, transform=v2.Compose(steps))
    module = SupervisedModule(timm.create_model("test_resnet", num_classes=0), 3)
    file, expected = fit_module(module, data, tmp_path)
    options = {"output_directory": tmp_path / "run", **QUIET}
    with pytest.raises(reshift.InputError, match="pass its name as --backbone"):
        reshift.import_checkpoint(file, data, **options)
    reshift.import_checkpoint(file, data, backbone="test_resnet", **options)
    predictions = reshift.Predictor(tmp_path / "run", "32").predict([image for image, _ in target])
    actual = torch.tensor([[p.probabilities[name] for name in classes] for p in predictions])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    labels = [row["label"] for row in read_csv(tmp_path / "run/labels.csv")]
    assert labels == [classes[index] for index in expected.argmax(dim=1)]


def test_another_network_is_refused(dataset, tmp_path, capsys):
    data = ImageFolderDataModule(dataset / "source", dataset / "target", batch_size=4)
    file, _ = fit_module(SupervisedModule(create_small_backbone(), 3), data, tmp_path)
    capsys.readouterr()
    status = main(["import", str(file), f"--out={tmp_path}/run", "--backbone=test_resnet"])
    assert "does not fit --backbone test_resnet" in read_usage_error(status, capsys)
