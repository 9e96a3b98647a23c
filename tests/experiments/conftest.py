import pytest

from tests.cli import run_adapt
from tests.helpers import create_dataset


@pytest.fixture(scope="session")
def peer_review_run(tmp_path_factory):
    """The data and the directory of an uninterrupted run. Tests must modify neither."""
    root = tmp_path_factory.mktemp("peer_review_run")
    data = create_dataset(root / "data")
    assert run_adapt(data, root / "run", "--wandb=offline", "--report=true") == 0
    return data, root / "run"
