"""The comparisons. Each yields its rows for one size, small or large."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from blender.config import RenderConfig
from experiments import PYTHON_COMMAND, RESHIFT_COMMAND
from experiments.config.backbones import DEFAULT_BACKBONES, parse_backbones
from experiments.config.presets import MUVO_PRESETS, ConfigOverrides
from experiments.config.resolve import format_flag
from experiments.speed.baseline.rendering import build_reference_command
from experiments.speed.inputs import create_splits
from experiments.speed.measure import Measurement, measure_command, measure_function

PHOTO_CLASS_COUNT, ROUND_COUNT = 10, 10
# In forward passes: a view that is trained on costs three. `paper` does not train on the weak one.
PASSES = {"released": 24 * 15, "paper": 24 * 13}


class Row(NamedTuple):
    name: str
    baseline: Measurement
    candidate: Measurement
    flops: float = 0

    @property
    def ratio(self) -> float:
        return self.baseline.seconds / self.candidate.seconds


@dataclass(frozen=True)
class Workspace:
    photos: Path
    shapes: Path
    temporary_directory: Path
    options: ConfigOverrides  # For each of our runs.

    def create_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.temporary_directory))

    def create_splits(self, **counts: int) -> dict[str, Path]:
        return create_splits(self.photos, self.create_directory(), PHOTO_CLASS_COUNT, **counts)

    def time_candidate(self, name: str, overrides: ConfigOverrides, *extra: object) -> Measurement:
        arguments, cache = (overrides | self.options, *extra), self.create_directory()
        return _get_inner_time(measure_function(f"candidate.time_{name}", *arguments, cache=cache))

    def run_adapt(self, overrides: ConfigOverrides, cache: Path) -> tuple[Path, Measurement]:
        values = overrides | self.options | {"out": self.create_directory()}
        return values["out"], measure_command(_build_command("adapt", values), cache)


def _build_command(name: str, overrides: ConfigOverrides, *arguments: object) -> list[Any]:
    options = (f"{format_flag(key)}={value}" for key, value in overrides.items())
    return [*RESHIFT_COMMAND, name, *arguments, *options]


def _get_inner_time(measurement: Measurement) -> Measurement:
    """Use the seconds that the function returned, instead of its process's."""
    return measurement._replace(seconds=measurement.value)


def benchmark_muvo(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    name, size = ("resnet34", 224) if is_large else ("resnet18", 64)
    splits = workspace.create_splits(source=100, labels=30, target=48)
    baseline = _get_inner_time(measure_function("baseline.training.time_step", splits, name, size))
    flops = measure_function("candidate.count_forward_flops", [(name, size)]).value
    network = {"backbone": name, "pretrained": False, "image_size": size}
    for preset, pass_count in PASSES.items():
        method = {"method": "muvo", "preset": preset, "muvo.warm_up": 0}  # All terms from step 0.
        candidate = workspace.time_candidate("step", splits | network | method)
        yield Row(f"MuVo {preset}: {name}, {size} px", baseline, candidate, pass_count * flops)


def benchmark_methods(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    """Each method's step after its warm-up. The baseline is our S+T."""
    name, size = ("resnet34", 224) if is_large else ("resnet18", 64)
    shared: ConfigOverrides = workspace.create_splits(source=100, labels=30, target=48) | {
        "muvo.warm_up": 0
    }
    shared |= {
        "backbone": name,
        "pretrained": False,
        "image_size": size,
        "disabled_augmentations": "none",
    }
    baseline = workspace.time_candidate(
        "step", shared | {"method": "source-only", "preset": "paper"}
    )
    for preset in MUVO_PRESETS:
        candidate = workspace.time_candidate("step", shared | {"method": "muvo", "preset": preset})
        yield Row(f"{preset} against S+T: {name}, {size} px", baseline, candidate)


def benchmark_particles(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    size = 1024 if is_large else 256
    baseline, candidate = (
        _get_inner_time(measure_function(f"particles.time_{side}", size))
        for side in ("baseline", "candidate")
    )
    yield Row(f"Particle detection, a frame: {size} px", baseline, candidate)


def benchmark_loader(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    size = 224 if is_large else 64
    splits = workspace.create_splits(source=100, labels=30, target=300)
    baseline = _get_inner_time(measure_function("baseline.training.time_loader", splits, size))
    overrides = {"method": "muvo", "pretrained": False, "image_size": size, "fit": "squash"}
    for views, warp in (("published", 0), ("warped", 1)):
        candidate = workspace.time_candidate("loader", splits | overrides | {"muvo.warp": warp})
        yield Row(f"Loader, 120 {views} views on one core: {size} px", baseline, candidate)


def benchmark_review(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    source, target = (3200, 10_000) if is_large else (320, 1000)
    root = workspace.create_directory()
    splits = create_splits(workspace.shapes / "train", root, 2, source=source)
    splits |= create_splits(workspace.shapes / "pool", root, 2, target=target)
    baseline = measure_function("baseline.inference.time_review", splits, ROUND_COUNT)
    overrides = splits | {"method": "peerreview", "preset": "paper"}
    candidate = workspace.time_candidate("review", overrides, ROUND_COUNT)
    yield Row(f"Review: {source + target:,} images", _get_inner_time(baseline), candidate)


def benchmark_inference(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    (count, size), options = (200, 224) if is_large else (20, 64), workspace.options
    specs = parse_backbones(options.get("backbone") or DEFAULT_BACKBONES, size)
    backbones = [(spec.name, spec.size) for spec in specs]
    flops = count * measure_function("candidate.count_forward_flops", backbones).value
    tiny = workspace.create_splits(source=PHOTO_CLASS_COUNT, target=PHOTO_CLASS_COUNT)
    overrides = {"image_size": size, "report": False}
    run, _ = workspace.run_adapt(tiny | overrides, workspace.create_directory())  # Gets weights.
    images, title = workspace.create_splits(target=count)["target"], f"{count} images, {size} px"
    pretrained = str(options.get("pretrained")).lower() != "false"
    baseline = measure_function("baseline.inference.time_prediction", images, backbones, pretrained)
    halves = workspace.create_splits(source=count // 2, target=count // 2)
    candidate = workspace.time_candidate("features", halves | overrides)
    yield Row(f"Features: {title}", _get_inner_time(baseline), candidate, flops)
    command = _build_command("predict", {"out": run / "predictions.csv"}, run, images)
    yield Row(f"predict, with start-up: {title}", baseline, measure_command(command), flops)


def benchmark_deployment(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    """A student's ONNX files against its teacher. Training does not affect their speed."""
    size, root = 224 if is_large else 64, workspace.create_directory()
    splits = workspace.create_splits(source=PHOTO_CLASS_COUNT, target=PHOTO_CLASS_COUNT)
    teacher, _ = workspace.run_adapt(splits | {"image_size": size, "report": False}, root / "cache")
    options = workspace.options | {"steps": 1, "report": False, "out": root / "student"}
    measure_command(_build_command("distill", options, teacher), root / "cache")
    exports = {
        "teacher": (teacher, "32"),
        "32": (options["out"], "32"),
        "int8": (options["out"], "int8"),
    }
    models = {"run": teacher} | {name: root / f"{name}.onnx" for name in exports}
    for name, (run, precision) in exports.items():
        measure_command(
            _build_command("export", {"out": models[name], "precision": precision}, run)
        )
    image = next(splits["target"].glob("*/*"))
    latencies = {
        name: _get_inner_time(measure_function("deployment.time_image", model, image))
        for name, model in models.items()
    }
    for student, baseline in product(("32", "int8"), ("teacher", "run")):
        title = f"An image on one core, {models[student].name} against {baseline}: {size} px"
        yield Row(title, latencies[baseline], latencies[student])
    commands = (
        _build_command("predict", {"out": root / f"{name}.csv"}, models[name], image)
        for name in ("run", "int8")
    )
    yield Row(
        f"predict on one file, int8.onnx against run: {size} px",
        measure_command(next(commands)),
        measure_command(next(commands)),
    )


def benchmark_render(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    size, root = 224 if is_large else 64, workspace.create_directory()
    values: dict[str, Any] = {"size": size, "train": 36, "validation": 0, "pool": 324, "test": 0}
    baseline = measure_command(build_reference_command(RenderConfig(**values), root / "baseline"))
    candidate = measure_command(_build_command("render", values | {"out": root / "candidate"}))
    yield Row(f"render: 360 images, {size} px", baseline, candidate)


def benchmark_start(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    """The baseline is a script that imports Lightning before it parses its options."""
    baseline = measure_command([PYTHON_COMMAND[0], "-c", "import pytorch_lightning"])
    title, option, status = ("Usage error", "--out=run", 2) if is_large else ("Help", "--help", 0)
    yield Row(title, baseline, measure_command([*RESHIFT_COMMAND, "adapt", option], status=status))


def benchmark_second(workspace: Workspace, is_large: bool) -> Iterator[Row]:
    """A run with a warm cache. The baseline is the first run."""
    count, cache = 800 if is_large else 100, workspace.create_directory()
    splits = workspace.create_splits(source=count // 2, target=count // 2)
    cold, warm = (workspace.run_adapt(splits, cache)[1] for _ in range(2))
    yield Row(f"A second default run: {count} images", cold, warm)


CASES = {k.removeprefix("benchmark_"): v for k, v in globals().items() if "benchmark_" in k}
