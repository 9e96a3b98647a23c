"""Run the comparisons, and print their table."""

import argparse
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from datamodules.errors import InputError
from experiments.cli.options import add_config_arguments, get_config_overrides
from experiments.config.schema import RunConfig
from experiments.reporting.tables import Table
from experiments.speed.cases import CASES, PHOTO_CLASS_COUNT, Row, Workspace
from experiments.speed.inputs import generate_images
from experiments.speed.measure import measure_function

HEADER = ["Job", "Baseline, s", "Ours, s", "Ratio", "Baseline, GB", "Ours, GB", "Of peak FLOP/s"]
SIZES = ("small", "large")


def format_row(repeats: Sequence[Row], peak_flops: float) -> list[str]:
    """Format the repeat with the median ratio, since a shared machine's speed drifts."""
    ranked = sorted(repeats, key=lambda row: row.ratio)
    row = ranked[(len(ranked) - 1) // 2]
    baseline, candidate = row.baseline, row.candidate
    ratio_range = f" ({ranked[0].ratio:.1f} to {ranked[-1].ratio:.1f})" if len(ranked) > 1 else ""
    seconds = (f"{side.seconds:.3g}" for side in (baseline, candidate))
    memory = (f"{side.gigabytes:.1f}" for side in (baseline, candidate))
    utilisation = f"{row.flops / candidate.seconds / peak_flops:.0%}" if row.flops else ""
    return [row.name, *seconds, f"{row.ratio:.1f}{ratio_range}", *memory, utilisation]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", allow_abbrev=False)
    parser.add_argument("--photos", type=Path, help="class directories of JPEGs")
    parser.add_argument("--shapes", type=Path, required=True, help="the paper's set, rendered")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--repeats", type=int, choices=range(1, 10), default=1)
    add_config_arguments(parser, RunConfig, show_help=False)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary_directory:
        photos = arguments.photos or Path(temporary_directory, "photos")
        if not arguments.photos:
            generate_images(photos, 800, PHOTO_CLASS_COUNT, 300, ".jpg", seed=1)
        options = get_config_overrides(arguments, RunConfig)
        workspace = Workspace(photos, arguments.shapes, Path(temporary_directory), options)
        peak_flops = measure_function("candidate.measure_matmul_flops").value
        for case, size in product(arguments.cases, arguments.sizes):
            passes = [[*CASES[case](workspace, size == "large")] for _ in range(arguments.repeats)]
            for repeats in zip(*passes, strict=True):
                rows.append(format_row(repeats, peak_flops))
                print(*rows[-1], sep="  ", flush=True)
    title = f"On a machine that multiplies matrices at {peak_flops / 1e9:,.0f} GFLOP/s"
    print(f"\n{Table(title, HEADER, rows).to_markdown()}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(str(error)) from None
