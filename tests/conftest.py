import gc
import os

import pytest

from datamodules.io.storage import get_cache_directory
from experiments.cli.main import main
from experiments.cli.process_setup import GC_THRESHOLD, retain_freed_memory
from tests.cli import TINY_AUTO, run_adapt
from tests.helpers import create_dataset

USER_CACHE = get_cache_directory()


def pytest_addoption(parser):
    parser.addoption("--update-docs", action="store_true", help="regenerate the result tables")
    parser.addoption("--fuzz-seconds", type=float, default=0, help="duration of each fuzz test")
    parser.addoption(
        "--kills", type=int, default=3, help="kills at random moments, for each method"
    )


def pytest_collection_finish():
    """Otherwise each full collection scans the millions of objects that the imports made."""
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    retain_freed_memory(is_prediction=True)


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


@pytest.fixture
def dataset(tmp_path):
    return create_dataset(tmp_path / "data")


@pytest.fixture(scope="module")
def shared_dataset(tmp_path_factory):
    """For property tests, which cannot use a fixture per example."""
    return create_dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def auto_run(tmp_path_factory):
    """The data and the directory of a default run. Tests must modify neither."""
    root = tmp_path_factory.mktemp("auto_run")
    data = create_dataset(root / "data")
    assert run_adapt(data, root / "run", "--wandb=offline", "--report=true", method=TINY_AUTO) == 0
    return data, root / "run"


@pytest.fixture(scope="session")
def auto_onnx(auto_run):
    file = auto_run[1].with_name("model.onnx")
    assert main(["export", str(auto_run[1]), f"--out={file}"]) == 0
    return file
