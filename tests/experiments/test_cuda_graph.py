import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from experiments.cli.main import main
from tests.cli import build_adapt_arguments, run_with_callbacks
from tests.helpers import read_csv

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"),
]


@pytest.mark.parametrize(
    "options",
    [
        ["--preset=released", "--muvo.negatives-wait=true"],
        ["--muvo.optimizer=adamw"],
        ["--preset=ape"],
        ["--preset=uodav2"],
    ],
)
def test_graph_matches_eager_across_warm_up_and_a_resume(dataset, tmp_path, options):
    def build_arguments(name):
        method = (
            "--method=muvo",
            "--steps=16",
            "--epoch-steps=1",
            "--image-size=64",
            "--muvo.warm-up=0.35",
        )
        rates = (
            "--muvo.learning-rate=1e-4",
            "--muvo.threshold=0",
            f"--cuda-graph={name == 'graph'}",
        )
        return build_adapt_arguments(dataset, tmp_path / name, method=(*method, *rates, *options))

    def interrupt(trainer, module, *_):
        if trainer.global_step == 9:
            assert module.run_step._graphs
            raise KeyboardInterrupt

    assert main(build_arguments("eager")) == 0
    assert (
        run_with_callbacks(build_arguments("graph"), LambdaCallback(on_train_batch_start=interrupt))
        == 130
    )
    assert main(build_arguments("graph")) == 0
    expected, actual = (
        {
            (row["step"], k): float(v)
            for row in read_csv(tmp_path / name / "metrics.csv")
            for k, v in row.items()
            if v and "train/" in k and not k.endswith(("share", "balance"))
        }
        for name in ("eager", "graph")
    )
    assert actual == pytest.approx(expected, rel=5e-3, abs=1e-3)
