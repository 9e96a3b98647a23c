"""`import reshift`, and the examples in docs/python.md."""

import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import reshift
from experiments.cli.main import main
from tests.cli import read_result
from tests.helpers import create_dataset, read_csv, write_hub_cache
from tests.processes import ScriptProcess

# The tests' data has three classes.
MANUAL = re.sub(
    r"(num_classes[=: ]+)7", r"\g<1>3", (Path(__file__).parents[1] / "docs/python.md").read_text()
)
EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
SMALL_BACKBONE = "test_resnet.r160_in1k"
TINY_OPTIONS = {
    "backbone": "test_resnet",
    "pretrained": False,
    "steps": 12,
    "rounds": 2,
    "precision": 32,
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    root = create_dataset(tmp_path_factory.mktemp("api"))
    paths = {"test": root / "test", "output_directory": root / "run"}
    options = {"wandb": "disabled", "report": False, "training": {"weight_decay": 0}}
    return reshift.adapt(root / "source", root / "target", **paths, **options, **TINY_OPTIONS)


def test_adapt_returns_the_stored_result(result):
    rows = read_csv(result.output_directory / "labels.csv")
    assert isinstance(result, reshift.RunResult)
    assert result.labels["accepted"] == sum(row["status"] == "accepted" for row in rows) > 0
    assert result.test.accuracy > 0.6
    assert "weight_decay: 0.0" in (result.output_directory / "config.yaml").read_text()
    with pytest.raises(reshift.InputError, match="Closest match: 'steps'"):
        reshift.adapt("source", "target", output_directory="run", step=1)


def test_predictor_loads_once_and_accepts_every_input_type(result, tmp_path):
    run = shutil.copytree(result.output_directory, tmp_path / "run")
    predictor = reshift.Predictor(run, "32")
    shutil.rmtree(run)
    path = result.output_directory.with_name("test") / "red/red0.png"
    image, array = Image.open(path), np.asarray(Image.open(path))
    predictions = predictor.predict([path, str(path), image, array, image.convert("RGBA")])
    assert [prediction.path for prediction in predictions] == [str(path)] * 2 + [None] * 3
    for single in (path, str(path), image, array, array[None]):
        predictions += predictor.predict(single)
    assert [prediction.label for prediction in predictions] == ["red"] * 10
    for prediction in predictions:
        assert prediction.probabilities == pytest.approx(predictions[0].probabilities, abs=1e-3)
    assert len(predictor.predict(path.parent)) == 7
    assert predictor.predict([]) == []


def test_predictor_rejects_inputs_that_would_misalign_the_results(result):
    predictor = reshift.Predictor(result.output_directory)
    for invalid, cause in (
        (result.output_directory / "config.yaml", "cannot be read"),
        (np.zeros((3, 32, 32), np.uint8), r"shape \(3, 32, 32\)"),
        (np.zeros((32, 32, 3), complex), "complex128"),
    ):
        with pytest.raises(reshift.InputError, match=cause):
            predictor.predict([invalid])


@pytest.fixture
def run_script(tmp_path):
    """Runs outside the checkout, in a directory that has the examples' inputs."""
    create_dataset(tmp_path)
    (tmp_path / "source").rename(tmp_path / "lab")
    (tmp_path / "target").rename(tmp_path / "field")
    for file in tmp_path.glob("field/*/*"):
        if file.stem[-1] not in "012" or file.stem[-2] == "1":
            file.unlink()
    shutil.copytree(tmp_path / "field/red", tmp_path / "few/red")

    def run(script, is_forked=True):
        """A small network stands in for ResNet-18."""
        script = script.replace("resnet18.tv_in1k", SMALL_BACKBONE)
        environment = write_hub_cache(tmp_path / "hub", SMALL_BACKBONE)
        environment["RESHIFT_CACHE"] = str(tmp_path / "cache")
        (tmp_path / "script.py").write_text(script)
        if is_forked:
            ScriptProcess(tmp_path / "script.py", variables=environment).require_success()
        else:
            subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, check=True)

    return run


STATE_SCRIPT = """
import gc, logging, os, random, signal, warnings
gc.disable()  # Collections would slow the imports.
import numpy as np, PIL.Image, experiments

def get_process_state():
    handlers = [signal.getsignal(number) for number in signal.Signals]
    generators = random.getstate(), np.random.get_state()[1].tolist()
    settings = logging.root.level, logging.root.handlers[:], PIL.Image.MAX_IMAGE_PIXELS
    return handlers, warnings.filters[:], dict(os.environ), generators, settings

path = "field/red/red0.png"
pil_image = PIL.Image.open(path)
uint8_array = np.asarray(pil_image)
initial_state = get_process_state()
{example}
for before, after in zip(initial_state, get_process_state()):
    assert before == after, (before, after)
assert [p.label for p in predictions] == [predictions[0].label] * 3
assert result.classes == ["blue", "green", "red"]
import datamodules, sys
assert datamodules.IS_PROJECTS and sys.modules["experiments"] is experiments
assert reshift.ImageFolderDataModule("lab", "field").list_files().classes == result.classes
try:
    reshift.Predictor("lab")
except reshift.InputError:
    sys.argv = ["reshift", "audit", "runs/field"]
sys.exit(reshift.main())
"""


def test_adapt_example_runs_beside_a_projects_packages_and_preserves_state(run_script, tmp_path):
    """The default backbones have 1.9 GB, so the example gets a small one."""
    example = EXAMPLES[0].replace(
        "output_directory=", 'backbone="test_resnet.r160_in1k", output_directory='
    )
    for name in ("experiments", "datamodules"):  # The project's own packages.
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("IS_PROJECTS = True")
    run_script(STATE_SCRIPT.format(example=example), is_forked=False)


def test_adapt_preserves_torch_state_and_logger_levels(dataset, tmp_path):
    def get_state():
        level = logging.getLogger("pytorch_lightning").level
        return (
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
            torch.backends.cudnn.benchmark,
            level,
        )

    expected, paths = get_state(), (dataset / "source", dataset / "target")
    reshift.adapt(
        *paths, output_directory=tmp_path / "run", wandb="disabled", report=False, **TINY_OPTIONS
    )
    reshift.Predictor(tmp_path / "run").predict(dataset / "test")
    assert get_state() == expected


def test_lightning_examples_run(run_script, tmp_path):
    # The last example's term must give the backbone a gradient through the weak view alone.
    gradient_check = """
from muvo import MuvoConfig
config = MuvoConfig(clustering_weight=0, batch_norm="separate")
model = MuvoModule("resnet18.tv_in1k", 3, config, [term := MarginTerm()])
norms = []

def record_gradient(term, arguments, losses):
    weight = next(model.backbone.parameters())
    (gradient,) = torch.autograd.grad(losses["margin"], weight, retain_graph=True)
    norms.append(gradient.norm())

term.register_forward_hook(record_gradient)
pl.Trainer(max_steps=1, logger=False).fit(model, data)
assert len(norms) == 1 and norms[0] > 0
"""
    run_script("import torch\n" + "".join(EXAMPLES[1:4]) + gradient_check)
    columns = {key for file in tmp_path.rglob("metrics.csv") for key in read_csv(file)[0]}
    assert {"train/loss", "test/accuracy", "review/accepted", "train/margin"} <= columns


def test_own_datasets_and_the_cli_work_under_the_lightning_distribution(run_script, tmp_path):
    """One process runs both examples, since each would spend ten seconds on imports."""
    checks = """
import numpy as np, sys
from experiments.onnx_runtime import onnxruntime
images = [image for image, _ in target]
expected = model.eval()(torch.stack([transform(image) for image in images])).softmax(1).detach()
outputs = onnxruntime.InferenceSession("mine.onnx").run(None, {"images": np.stack(images)})
assert np.allclose(outputs[0], expected, atol=2e-3) and trainer.optimizers[0].defaults["lr"] == 1e-3
sys.argv[1:] = ["fit", "--config", "muvo.yaml"]
"""
    configuration = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]
    (tmp_path / "muvo.yaml").write_text(configuration.replace("resnet18.tv_in1k", SMALL_BACKBONE))
    run_script("import gc; gc.disable()\n" + EXAMPLES[4] + checks + EXAMPLES[6], is_forked=False)
    assert max(len(example.splitlines()) for example in EXAMPLES) < 30
    (file,) = tmp_path.glob("lightning_logs/*/checkpoints/*.ckpt")
    checkpoint = torch.load(file)
    config = checkpoint["hyper_parameters"]["config"]
    assert (config["threshold"], config["affinity_mean"]) == (0.9, "images")
    assert checkpoint["optimizer_states"][0]["param_groups"][0]["lr"] == 0.00025
    assert (
        main(["import", str(file), f"--out={tmp_path}/cli", "--wandb=disabled", "--report=false"])
        == 0
    )
    assert read_result(tmp_path / "cli")["test"]["accuracy"] > 0


def test_the_callback_labels_a_users_dataset(run_script):
    check = """
is_labelled = pseudo_labels >= 0
assert is_labelled.any() and (pseudo_labels == labels[30:].numpy())[is_labelled].all()
"""
    run_script("import torch\ntorch.manual_seed(0)\n" + EXAMPLES[5] + check)
