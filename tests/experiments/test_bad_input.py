import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

from experiments.cli.main import main
from experiments.config.resolve import resolve_config
from tests.cli import read_usage_error, run_adapt


@pytest.mark.parametrize(
    ("removed", "cause"),
    [
        (["source"], "source) does not exist"),
        (["target"], "target) does not exist"),
        (["test"], "test) does not exist"),
        (["source/red/*"], "class 'red' has no usable image"),
        (["source/red", "source/blue"], "has 1 classes"),
        (["source/*"], "has 0 classes"),
        (["target/*/*"], "pool is empty"),
        (["test/*"], "no images in class subdirectories"),
        (["source/red"], "'red' is no source class"),
    ],
)
def test_missing_data(dataset, tmp_path, capsys, removed, cause):
    for path in [path for pattern in removed for path in dataset.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert cause in read_usage_error(run_adapt(dataset, tmp_path / "run"), capsys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--steps=0", "--steps cannot be '0'"),
        ("--review.radius=r3", "'r1' or 'r2'"),
        ("--preset=papr", "no preset 'papr'"),
        ("--backbone=resnet17", "no model 'resnet17'"),
        ("--backbone=resnet18.nope", "no model 'resnet18.nope'"),
        ("--weights={data}/none.pth", "is not a file"),
        ("--weights={data}/source/red/red0.png", "has no weights for test_resnet"),
        ("--config={data}/none.yaml", "cannot be read"),
        ("--backbone=test_resnet,test_vit", "More than one --backbone is only for"),
        ("--backbone=test_resnet@", "NAME or NAME@SIDE"),
        ("--review.reviewer=panel", "only for --method auto"),
        ("--reviewed={data}", "only for --method muvo"),
        ("--preset=strong", "needs --method auto"),
        ("--nodes=2", "needs 2 processes from srun"),
        ("--backbone=inception_v3@16", "too small for this backbone"),
        ("--task=A-C", "--task does not apply"),
        ("--devices=5", "must be divisible"),
        ("--out={data}/target/run", "is inside --target"),
        ("--out={data}", "is not empty"),
        ("--test={data}/source", "Data leakage"),
    ],
)
def test_bad_options(dataset, tmp_path, capsys, option, cause):
    assert cause in read_usage_error(
        run_adapt(dataset, tmp_path / "run", option.format(data=dataset)), capsys
    )


def test_source_classes_that_differ_only_in_case(dataset, tmp_path, capsys):
    shutil.copytree(dataset / "source/red", dataset / "source/R ed")
    assert "'R ed' and 'red' differ only" in read_usage_error(
        run_adapt(dataset, tmp_path / "run"), capsys
    )


def test_unknown_config_key_suggests_the_closest(tmp_path, capsys):
    (tmp_path / "c.yaml").write_text("review:\n  radios: r2\n")
    status = main(["adapt", f"--config={tmp_path / 'c.yaml'}", f"--out={tmp_path}"])
    assert "Closest match: 'review.radius'" in read_usage_error(status, capsys)


def test_locked_run_directory_is_rejected(dataset, tmp_path, capsys):
    (tmp_path / "run").mkdir()
    with FileLock(tmp_path / "run/.lock"):
        assert "Another process" in read_usage_error(run_adapt(dataset, tmp_path / "run"), capsys)


def test_options_override_the_file_which_overrides_the_preset(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text(
        "method: peerreview\npreset: paper\nsteps: 7\nreview: {radius: r2}\nsource: s\ntarget: t\n"
    )
    config = resolve_config({"steps": "9"}, file)
    assert (config.steps, config.review.radius, config.training.balance) == (9, "r2", "undersample")


def test_a_usage_error_needs_no_torch():
    script = (
        "import sys; from experiments.cli.main import main; "
        "print(main(['adapt', '--out=x']), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2 False\n"
