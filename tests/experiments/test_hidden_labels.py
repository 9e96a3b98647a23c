"""The pool's true labels and the test labels reach no weight."""

import random
import shutil

from datamodules.io.csv_files import write_csv
from experiments.cli.main import main
from tests.cli import TINY_OPTIONS, TINY_PEER_REVIEW, have_equal_weights, read_result, run_adapt
from tests.helpers import scramble_hidden_labels


def test_weights_are_independent_of_target_directory_names(peer_review_run, dataset, tmp_path):
    scramble_hidden_labels(dataset)
    assert run_adapt(dataset, tmp_path / "run") == 0
    assert have_equal_weights(peer_review_run[1], tmp_path / "run")
    assert read_result(tmp_path / "run")["test"]["accuracy"] < 0.6


def test_weights_are_independent_of_manifest_labels(dataset, tmp_path):
    for name, split in (("source", "train"), ("target", "pool")):
        shutil.move(dataset / name, dataset / split)
    (dataset / "render.json").write_text('{"format": 1}')
    paths = sorted(path.relative_to(dataset) for path in dataset.glob("*/*/*.png"))
    hidden = [path for path in paths if path.parts[0] != "train"]
    shuffled = dict(zip(hidden, random.Random(0).sample(hidden, len(hidden)), strict=True))
    for name, swap in (("true", {}), ("shuffled", shuffled)):
        rows = [(p.as_posix(), p.parts[0], swap.get(p, p).parts[1]) for p in paths]
        write_csv(dataset / "manifest.csv", ("path", "split", "shape"), rows)
        data = ["--dataset=shapes", f"--data={dataset}", f"--out={tmp_path / name}"]
        assert main(["adapt", *data, *TINY_OPTIONS, *TINY_PEER_REVIEW]) == 0
    assert have_equal_weights(tmp_path / "true", tmp_path / "shuffled")
    true, shuffled = (read_result(tmp_path / name) for name in ("true", "shuffled"))
    assert true["test"]["accuracy"] > shuffled["test"]["accuracy"]
    counts = [result["rounds"][0]["review"]["accepted_right"] for result in (true, shuffled)]
    assert counts[0] > counts[1]
