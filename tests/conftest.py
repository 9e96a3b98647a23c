"""Fixtures import lazily, since pytest-xdist's controller would otherwise load torch first."""

import gc
import os
import shutil

import pytest
from filelock import FileLock

from datamodules.io.storage import get_cache_directory
from experiments.cli.main import main
from experiments.cli.process_setup import GC_THRESHOLD, retain_freed_memory

USER_CACHE = get_cache_directory()
gc.set_threshold(GC_THRESHOLD)
retain_freed_memory(is_prediction=True)


def pytest_addoption(parser):
    parser.addoption("--update-docs", action="store_true", help="regenerate the result tables")
    parser.addoption("--fuzz-seconds", type=float, default=0, help="duration of each fuzz test")
    parser.addoption(
        "--kills", type=int, default=3, help="kills at random moments, for each method"
    )


def pytest_collection_finish():
    """Otherwise each full collection scans the millions of objects that the imports made."""
    gc.freeze()


def pytest_configure(config):
    """Exact resume and two-process runs are tested on the CPU, whatever the machine has."""
    if config.getoption("markexpr") != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESHIFT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def real_blender(monkeypatch):
    """Blender's environment is 1 GB, so the tests share the user's cache."""
    monkeypatch.setenv("RESHIFT_CACHE", str(USER_CACHE))


@pytest.fixture(scope="session")
def dataset_template(tmp_path_factory):
    from tests.helpers import create_dataset

    return create_dataset(tmp_path_factory.mktemp("template"))


@pytest.fixture
def dataset(dataset_template, tmp_path):
    return shutil.copytree(dataset_template, tmp_path / "data")


@pytest.fixture(scope="module")
def shared_dataset(dataset_template, tmp_path_factory):
    """For property tests, which cannot use a fixture per example."""
    return shutil.copytree(dataset_template, tmp_path_factory.mktemp("shared") / "data")


@pytest.fixture(scope="session")
def create_once(tmp_path_factory, worker_id):
    """Call `create(directory)` in only one of the workers, and return that directory."""
    base = tmp_path_factory.getbasetemp()

    def create_directory(name, create):
        directory = (base if worker_id == "master" else base.parent) / name
        with FileLock(directory.with_suffix(".lock")):
            if not directory.with_suffix(".done").exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                create(directory)
                directory.with_suffix(".done").touch()
        return directory

    return create_directory


@pytest.fixture(scope="session")
def auto_run(create_once, dataset_template):
    """The data and the directory of a default run. Tests must modify neither."""
    from tests.cli import TINY_AUTO, run_adapt

    def create(root):
        data = shutil.copytree(dataset_template, root / "data")
        options = "--wandb=offline", "--report=true"
        assert run_adapt(data, root / "run", *options, method=TINY_AUTO) == 0

    root = create_once("auto_run", create)
    return root / "data", root / "run"


@pytest.fixture(scope="session")
def audited_run(create_once, auto_run):
    """A copy of that run, whose 20 least confident labels the audit found to be wrong."""
    from tests.cli import complete_audit
    from tests.helpers import read_csv

    def create(root):
        run = shutil.copytree(auto_run[1], root / "run", ignore=shutil.ignore_patterns("wandb"))
        labels = sorted(read_csv(run / "labels.csv"), key=lambda row: float(row["confidence"]))
        complete_audit(run, run, wrong_paths={row["path"] for row in labels[:20]})
        assert main(["export", str(run), f"--out={root}/model.onnx"]) == 0

    return create_once("audited_run", create) / "run"


@pytest.fixture(scope="session")
def auto_onnx(audited_run):
    return audited_run.with_name("model.onnx")
