import pytest

from datamodules.coil20 import Coil20DataModule
from datamodules.errors import InputError


def test_the_split_and_an_incomplete_or_damaged_copy(tmp_path):
    (tmp_path / "proc").mkdir()
    for number in range(1, 21):
        for view in range(72):
            (tmp_path / f"proc/obj{number}__{view}.png").touch()
    index = Coil20DataModule(tmp_path).list_files()
    assert [name for name, label in index.source.labels.items() if label == 9] == [
        f"proc/obj10__{view}.png" for view in range(4)
    ]
    assert (len(index.source.labels), len(index.pool.labels)) == (80, 1360)
    assert not index.source.labels.keys() & index.pool.labels.keys()

    with pytest.raises(InputError, match="no usable image"):
        Coil20DataModule(tmp_path).setup()
    (tmp_path / "proc/obj7__70.png").unlink()
    with pytest.raises(InputError, match="lacks COIL-20's obj7__70"):
        Coil20DataModule(tmp_path).list_files()
