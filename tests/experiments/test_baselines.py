"""The baselines' presets as ordinary runs."""

import json
import signal

import numpy as np
import pytest
from PIL import Image

import reshift
from experiments.cli.main import main
from experiments.onnx_runtime import onnxruntime
from tests.cli import build_adapt_arguments, have_equal_weights, read_usage_error
from tests.helpers import read_csv
from tests.processes import interrupt_run, run_two_ranks

PRESETS = ["dann", "ape", "decota", "uodav2", "s3d"]


def build_arguments(dataset, run, preset, *extra):
    labels = dataset / "few.csv"
    labels.write_text("path,label\nred/red0.png,red\nblue/blue0.png,blue\ngreen/green0.png,green\n")
    options = (
        f"--preset={preset}",
        "--steps=6",
        "--image-size=32",
        "--batch-size=4",
        "--epoch-steps=1",
    )
    return build_adapt_arguments(
        dataset, run, f"--labels={labels}", *extra, method=("--method=muvo", *options)
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_resume_is_exact_and_predict_agrees(dataset, tmp_path, preset):
    uninterrupted, resumed = tmp_path / "uninterrupted", tmp_path / "resumed"
    assert main(build_arguments(dataset, uninterrupted, preset)) == 0
    interrupt_run(build_arguments(dataset, resumed, preset), 3, signal.SIGKILL)
    assert main(build_arguments(dataset, resumed, preset)) == 0
    assert have_equal_weights(uninterrupted, resumed)
    rows = [row for row in read_csv(resumed / "labels.csv") if row["status"] != "given"]
    paths = [dataset / "target" / row["path"] for row in rows]
    predictions = reshift.Predictor(resumed, "32").predict(paths)
    assert [p.confidence for p in predictions] == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=0.02
    )
    if preset == "decota":  # It has two backbones, and two heads like UODAv2.
        assert main(["export", str(resumed), f"--out={tmp_path}/model.onnx"]) == 0
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        actual = session.run(["probabilities"], {"images": np.array(Image.open(paths[0]))[None]})[0]
        assert actual[0] == pytest.approx(list(predictions[0].probabilities.values()), abs=1e-3)


def test_decota_needs_target_labels(dataset, tmp_path, capsys):
    arguments = build_adapt_arguments(
        dataset, tmp_path / "run", "--image-size=32", method=("--method=muvo", "--preset=decota")
    )
    assert "--labels" in read_usage_error(main(arguments), capsys)


def test_s3d_needs_a_resnet(dataset, tmp_path, capsys):
    arguments = build_arguments(dataset, tmp_path / "run", "s3d", "--backbone=test_vit")
    assert "needs a ResNet" in read_usage_error(main(arguments), capsys)


DDP_SCRIPT = """
import json, sys, torch
from pytorch_lightning.callbacks import LambdaCallback
from tests.cli import run_with_callbacks

def compare_ranks(trainer, module):
    weights = module.all_gather(torch.cat([p.flatten() for p in module.parameters()]))
    assert weights[0].equal(weights[1])

for arguments in json.loads(sys.argv[1]):
    assert run_with_callbacks(arguments, LambdaCallback(on_train_end=compare_ranks)) == 0
"""


def test_two_ranks_keep_equal_weights(dataset, tmp_path):
    runs = [build_arguments(dataset, tmp_path / name, name, "--devices=2") for name in PRESETS]
    (tmp_path / "train.py").write_text(DDP_SCRIPT)
    run_two_ranks(tmp_path / "train.py", json.dumps(runs))
    assert all((tmp_path / name / "result.json").exists() for name in PRESETS)
