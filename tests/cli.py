"""Run the command line in this process, on the tiny data set."""

import json
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from pytorch_lightning.callbacks import LambdaCallback

from datamodules.io.csv_files import write_csv
from experiments.cli.main import main
from experiments.runner import adapt
from tests.helpers import read_csv

TINY_OPTIONS = (
    *("--backbone", "test_resnet", "--pretrained", "false", "--precision", "32"),
    *("--batch-size", "12", "--wandb", "disabled", "--report", "false"),
)
TINY_PEER_REVIEW = (
    *("--method", "peerreview", "--steps", "30", "--rounds", "2"),
    *("--training.learning-rate", "0.01", "--review.neighbours", "8"),
)
TINY_AUTO = ("--backbone=test_resnet,test_vit@32", "--steps=12", "--rounds=3")
TINY_MUVO = ("--method=muvo", "--steps=40", "--image-size=32")


def build_adapt_arguments(data, out, *extra, method=TINY_PEER_REVIEW):
    """An input in `extra` replaces the default one."""
    flags = {str(argument).partition("=")[0] for argument in extra}
    paths = [f"--{s}={data / s}" for s in ("source", "target", "test") if f"--{s}" not in flags]
    return ["adapt", *paths, f"--out={out}", *TINY_OPTIONS, *method, *map(str, extra)]


def run_adapt(data, out, *extra, method=TINY_PEER_REVIEW):
    return main(build_adapt_arguments(data, out, *extra, method=method))


def run_with_callbacks(arguments, *callbacks):
    """Also saves a checkpoint after every epoch."""
    run = partial(adapt.run_adaptation, callbacks=callbacks, checkpoint_interval=0)
    with mock.patch.object(adapt, "run_adaptation", run):
        return main(arguments)


def record_steps(arguments):
    """Run the command, and return the steps that it trained."""
    steps = []
    recorder = LambdaCallback(on_train_batch_start=lambda t, *_: steps.append(t.global_step))
    assert run_with_callbacks(arguments, recorder) == 0
    return steps


def read_result(run):
    return json.loads((run / "result.json").read_text())


def load_checkpoint(run):
    return torch.load(run / "checkpoints/last.ckpt", weights_only=True)


def have_equal_weights(first_run, second_run):
    first, second = (load_checkpoint(run)["state_dict"] for run in (first_run, second_run))
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def read_usage_error(exit_status, capsys):
    """Assert exit status 2 and a single line on stderr, and return that line."""
    lines = capsys.readouterr().err.splitlines()
    assert exit_status == 2
    assert len(lines) == 1, lines
    return lines[0]


def complete_audit(subject, directory, *options, wrong_paths=()):
    """Answer each row with its image's directory name."""
    assert main(["audit", str(subject), *options]) == 0
    paths = [row["path"] for row in read_csv(directory / "audit.csv")]
    rows = [(p, "unknown" if p in wrong_paths else Path(p).parent.name) for p in paths]
    write_csv(directory / "audit.csv", ("path", "label"), rows)
    assert main(["audit", str(subject), *options]) == 0
    return json.loads((directory / "audit.json").read_text())


def extract_fixture(name, directory):
    shutil.unpack_archive(Path(__file__).with_name("fixtures") / f"{name}.tar.xz", directory)


def read_stored_arguments(name, run):
    """Return the command that wrote a stored run of an extracted fixture."""
    return [*json.loads(Path(name, "arguments.json").read_text()), f"--out={run}"]
