import numpy as np
import pytest

from datamodules import visda
from experiments.benchmarks.sweep import RunSelection, plan_runs, plan_workers
from experiments.cli.main import main
from experiments.reporting.accuracy_curves import collect_curves
from experiments.reporting.groups import load_groups
from experiments.reporting.tables import Table, format_percentage
from tests.cli import TINY_OPTIONS, read_result, read_usage_error
from tests.helpers import create_ssda_dataset, read_csv, save_image


def test_shapes_is_the_papers_comparison(tmp_path):
    runs = plan_runs("shapes", RunSelection(seeds=[0, 1]), {"data": "d"}, tmp_path)
    assert len(runs) == 12
    assert {
        (c.rounds > 0, c.review.reviewer, c.review.embedding, c.review.radius)
        for c in runs.values()
    } == {
        (False, "semicircles", "tsne", "r1"),
        (True, "accept-all", "tsne", "r1"),
        *((True, "semicircles", e, r) for e in ("tsne", "ivis") for r in ("r1", "r2")),
    }


def test_a_sweep_skips_finished_runs_and_reports(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(1, 21):
        pattern = rng.uniform(0, 255, (8, 8))
        for view in range(72):
            save_image(
                tmp_path / f"coil/obj{number}__{view}.png", pattern + rng.normal(0, 9, (8, 8))
            )
    out = tmp_path / "runs"
    command = ["benchmark", "coil20", f"--data={tmp_path / 'coil'}", f"--out={out}", *TINY_OPTIONS]
    command += [
        "--image-size=32",
        "--steps=9",
        "--rounds=1",
        "--review.confidence=0",
        "--review.tries=1",
    ]
    command += ["--variants", "tsne-r1", "--seeds", "0"]
    assert main(command) == 0
    first = (out / "tsne-r1/seed0/result.json").read_text()
    assert main([*command, "1"]) == 0
    assert (out / "tsne-r1/seed0/result.json").read_text() == first

    accuracies = [read_result(out / f"tsne-r1/seed{seed}")["test"]["accuracy"] for seed in (0, 1)]
    row = (out / "report/results.md").read_text().splitlines()[-1]
    cells = [cell.strip() for cell in row.split("|")]
    assert (cells[1], cells[2], cells[4]) == ("t-SNE, r1", "0 1", format_percentage(accuracies))
    assert (
        f"<td>{format_percentage(accuracies)}</td>" in (out / "report/comparison.html").read_text()
    )
    (cell,) = (row for row in read_csv(out / "report/results.csv") if row["column"] == "After, %")
    assert f"{cell['value']} ± {cell['deviation']}" == format_percentage(accuracies)
    assert rf"{cell['value']} $\pm$ {cell['deviation']}" in (out / "report/results.tex").read_text()
    plots = {"accepted.png", "accumulated.png", "seeds.png", "variants.png"}
    assert {path.name for path in out.glob("report/*.png")} == plots


def test_workers_are_spread_over_the_gpus():
    assert [w["CUDA_VISIBLE_DEVICES"] for w in plan_workers(3, ["4", "7"], 16)] == ["4", "7", "4"]
    assert len(plan_workers(None, ["4", "7"], 16)) == 2
    assert plan_workers(None, [], 16) == [{"OMP_NUM_THREADS": "16"}]


def test_visda_runs_the_default_with_two_jobs(tmp_path):
    rng, out = np.random.default_rng(0), tmp_path / "runs"
    for name in visda.CLASSES:
        colour = rng.uniform(0, 255, 3)
        for path in (
            f"{split}/{name}/{i}.jpg" for split in ("train", "validation") for i in range(3)
        ):
            save_image(tmp_path / "visda" / path, rng.normal(colour, 9, (32, 32, 3)))
    options = f"--data={tmp_path}/visda", f"--out={out}", *TINY_OPTIONS, "--steps=5", "--rounds=1"
    assert main(["benchmark", "visda", *options, "--jobs=2"]) == 0
    results = [read_result(out / name / "seed0") for name in ("round-0", "default")]
    assert [(len(r["rounds"]), r["images"]["test"], len(r["classes"])) for r in results] == [
        (1, 36, 12),
        (2, 36, 12),
    ]


@pytest.mark.parametrize(
    ("name", "family", "domains"),
    [
        ("office-home", "office_home", ("Real", "Clipart")),
        ("domainnet", "multi", ("real", "clipart")),
    ],
)
def test_unsupervised_variants_use_no_target_label(tmp_path, name, family, domains):
    images, lists = create_ssda_dataset(tmp_path, family, {domain: domain for domain in domains})
    options = f"--data={images}", f"--lists={lists}", f"--out={tmp_path}/runs", *TINY_OPTIONS
    selection = "--steps=5", "--rounds=1", "--tasks", "R-C", "--variants", "default"
    assert main(["benchmark", f"{name}-unsupervised", *options, *selection]) == 0
    counts = read_result(tmp_path / "runs/default/R-C-0shot/seed0")["images"]
    assert counts == {"source": 21, "pool": 21, "given": 0, "validation": 0, "test": 21}
    assert "0-shot" in (tmp_path / "runs/report/results.md").read_text()


def test_latex_keeps_names_as_text():
    assert (
        r"\textbackslash{}input\{a\_b\} \& 5\%"
        in Table("", ["x"], [[r"\input{a_b} & 5%"]]).to_latex()
    )


def test_percentage_has_the_sample_standard_deviation():
    assert (
        format_percentage([0.8, 0.9, 1.0]),
        format_percentage([0.5]),
        format_percentage([]),
    ) == ("90.0 ± 10.0", "50.0", "-")


def test_unknown_variants_and_missing_runs(tmp_path, capsys):
    status = main(["benchmark", "shapes", "--data=d", f"--out={tmp_path}", "--variants", "umap"])
    assert "no variant 'umap'" in read_usage_error(status, capsys)
    assert "no finished run" in read_usage_error(main(["report", str(tmp_path)]), capsys)


def test_own_directories_get_every_baseline_under_the_papers_names(dataset, tmp_path, capsys):
    paths = {key: dataset / key for key in ("source", "target", "test")}
    runs = plan_runs("folders", RunSelection(), paths | {"muvo.threshold": 0.6}, tmp_path)
    configs = {path.parent.name: config for path, config in runs.items()}
    assert configs.keys() >= {"default", "round-0", "peer-review", "s+t", "mme", "released"}
    assert (configs["mme"].steps, configs["mme"].muvo.threshold) == (2000, 0.6)
    selection = RunSelection(["s+t", "source-only", "paper"], tasks=["W-A"])
    options = {"data": "d", "shots": 3, "muvo.threshold": 0.6}
    for config in plan_runs("office31", selection, options, tmp_path).values():
        assert (config.method, config.muvo) == (
            configs[config.name].method,
            configs[config.name].muvo,
        )

    command = ["benchmark", *(f"--{key}={path}" for key, path in paths.items()), *TINY_OPTIONS]
    command += [f"--out={tmp_path}/runs", "--steps=2", "--variants", "round-0", "s+t"]
    assert "needs --test" in read_usage_error(main(command[:3] + command[4:]), capsys)
    assert main(command) == 0
    assert {row["row"] for row in read_csv(tmp_path / "runs/report/results.csv")} == {
        "round-0",
        "s+t",
    }
    assert (tmp_path / "runs/report/curves.png").exists()
    accuracy = 100 * read_result(tmp_path / "runs/s+t/seed0")["test"]["accuracy"]
    curve = collect_curves(load_groups([tmp_path / "runs/s+t"]))[""]["s+t"]
    assert (list(curve), curve[2]) == ([1, 2], pytest.approx(accuracy))
