"""`make scale`: how the default's time and memory grow with the pool, on generated images."""

import tempfile
from pathlib import Path

from experiments import RESHIFT_COMMAND
from experiments.artifacts.run_directory import RunDirectory
from experiments.reporting.tables import Table
from experiments.speed.inputs import generate_images
from experiments.speed.measure import measure_command

POOL_SIZES = (10_000, 100_000)
CLASS_COUNT, SOURCE_COUNT, TEST_COUNT, SIZE = 126, 2520, 1260, 32
SMALL_BACKBONE = ("--backbone=test_resnet", "--pretrained=false")


def measure_run(root: Path, count: int) -> tuple[float, float, float]:
    """Seconds, peak gigabytes and accuracy of the whole command, from a cold cache."""
    target, run = root / f"pool{count}", root / f"run{count}"
    generate_images(target, count, CLASS_COUNT, SIZE, ".bmp", 3, 0.8)
    directories = {"source": root / "source", "target": target, "test": root / "test", "out": run}
    options = (f"--{name}={path}" for name, path in directories.items())
    command = [*RESHIFT_COMMAND, "adapt", *SMALL_BACKBONE, *options]
    measurement = measure_command(command, root / f"cache{count}")
    test = RunDirectory(run).read_result().test
    assert test is not None
    return measurement.seconds, measurement.gigabytes, test.accuracy


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        generate_images(root / "source", SOURCE_COUNT, CLASS_COUNT, SIZE, ".bmp", 1)
        generate_images(root / "test", TEST_COUNT, CLASS_COUNT, SIZE, ".bmp", 2, 0.8)
        results = [measure_run(root, count) for count in POOL_SIZES]
    rows = []
    for size, (seconds, peak, accuracy) in zip(POOL_SIZES, results, strict=True):
        values = seconds, seconds / results[0][0], peak, 100 * accuracy
        rows.append([f"{size:,}", *(f"{value:.1f}" for value in values)])
    header = ["Pool", "Seconds", "Ratio", "Peak memory, GB", "Accuracy, %"]
    print(Table(f"{CLASS_COUNT} classes at {SIZE} px", header, rows).to_markdown())


if __name__ == "__main__":
    main()
