import shutil

import pytest

from tests.cli import run_adapt


@pytest.fixture(scope="session")
def peer_review_run(create_once, dataset_template):
    """The data and the directory of an uninterrupted run. Tests must modify neither."""

    def create(root):
        data = shutil.copytree(dataset_template, root / "data")
        assert run_adapt(data, root / "run", "--wandb=offline", "--report=true") == 0

    root = create_once("peer_review_run", create)
    return root / "data", root / "run"
