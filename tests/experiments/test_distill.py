import signal

import pytest
import torch

import reshift
from datamodules import ImageFolderDataModule
from datamodules.distillation import DistillationDataModule
from experiments.cli.main import main
from experiments.methods.distillation import fit_linear_probe
from muvo.head import CosineHead
from tests.cli import TINY_OPTIONS, have_equal_weights, read_result, read_usage_error
from tests.helpers import read_csv
from tests.processes import interrupt_run


def build_arguments(teacher, run):
    options = "--steps=40", "--muvo.learning-rate=0.01", "--holdout=0.3", "--backbone=test_vit@32"
    return ["distill", str(teacher), f"--out={run}", *TINY_OPTIONS, *options]


def test_student_is_an_ordinary_run_with_small_onnx_files(auto_run, tmp_path, capsys, monkeypatch):
    (data, teacher), run, model = auto_run, tmp_path / "small", tmp_path / "model.onnx"
    assert main([*build_arguments(teacher, run), "--report=true"]) == 0
    result = read_result(run)
    assert result["teacher_agreement"] > 0.9 and result["test"]["accuracy"] > 0.9
    assert result["estimated_accuracy"] <= read_result(teacher)["estimated_accuracy_range"][1]
    assert main(["audit", str(run)]) == main(["export", str(run), f"--out={model}"]) == 0
    predictor = reshift.Predictor(run, "32")
    assert model.stat().st_size < 3 * sum(
        weight.numel() for weight in predictor.backend.model.parameters()
    )
    assert main(["predict", str(model), str(data / "test"), f"--out={tmp_path}/p.csv"]) == 0
    expected, rows = predictor.predict(data / "test"), read_csv(tmp_path / "p.csv")
    assert [(r["path"], r["label"], bool(r["flag"])) for r in rows] == [
        (p.path, p.label, p.stranger) for p in expected
    ]
    assert [float(r["confidence"]) for r in rows] == pytest.approx(
        [p.confidence for p in expected], abs=1e-3
    )
    int8_model, arguments = tmp_path / "int8.onnx", ("export", "--precision=int8")
    assert main([*arguments, str(run), f"--out={int8_model}"]) == 0
    with monkeypatch.context() as patch:  # Exact resume below needs the original thread count.
        patch.setenv("OMP_NUM_THREADS", "2")  # Several images then run in parallel.
        quantised = reshift.Predictor(int8_model).predict(data / "test")
    assert [p.label for p in quantised] == [p.label for p in expected]
    assert quantised[-1:] == reshift.Predictor(int8_model).predict(expected[-1].path)
    assert int8_model.stat().st_size < 0.95 * model.stat().st_size
    capsys.readouterr()
    status = main([*arguments, str(teacher), f"--out={int8_model}"])
    assert "only a distilled run" in read_usage_error(status, capsys)

    model.write_bytes(model.read_bytes()[:1000])
    assert "complete file" in read_usage_error(
        main(["predict", str(model), str(data), f"--out={tmp_path}/q.csv"]), capsys
    )

    interrupt_run(build_arguments(teacher, tmp_path / "resumed"), 5, signal.SIGKILL)
    assert main(build_arguments(teacher, tmp_path / "resumed")) == 0
    assert have_equal_weights(run, tmp_path / "resumed")


@pytest.mark.parametrize("feature_dim", [8, 600])
def test_probe_reproduces_a_linear_teacher_with_a_bias(feature_dim):
    generator = torch.Generator().manual_seed(0)
    latent = torch.randn(900, 8, generator=generator)
    features = latent @ torch.randn(8, feature_dim, generator=generator) + 5
    expected = (latent[:, :3] / 2 + torch.tensor([1.0, 0, 0])).softmax(dim=1)
    fit_linear_probe(head := CosineHead(feature_dim, 3), features[:800], expected[:800])
    assert (head(features).softmax(dim=1) - expected)[800:].abs().mean() < 0.03


def test_held_out_images_are_never_trained_on(dataset):
    (images := ImageFolderDataModule(dataset / "source", dataset / "target")).setup()
    data = DistillationDataModule(images, torch.arange(84), 0.25, 10)  # An index as each label.
    batches = data.create_train_dataset(None, slice(None))
    seen = {index for step in range(10) for index in batches[step].labels["labelled"].tolist()}
    assert set(data.sample_training_indices(1000)) <= seen
    assert len(data.held_out_indices) == 15 and seen == set(range(84)) - set(data.held_out_indices)
