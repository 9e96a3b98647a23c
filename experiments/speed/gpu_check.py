"""`make gpu-check`: time MuVo's step and the default on this device, and write the results file."""

import argparse
import platform
import subprocess
import tempfile
from pathlib import Path

import yaml

from experiments.cli.options import add_config_arguments, get_config_overrides
from experiments.config.schema import RunConfig
from experiments.speed.cases import PHOTO_CLASS_COUNT, Workspace
from experiments.speed.inputs import generate_images
from experiments.speed.measure import measure_function

IMAGE_COUNT = 2000
TRIAL_IMAGE_COUNT = 200  # Without a GPU, the target only shows that it works.


def time_muvo_step(workspace: Workspace, has_gpu: bool) -> list[list[str]]:
    name, size = ("resnet34", 224) if has_gpu else ("resnet18", 32)
    splits = workspace.create_splits(source=100, labels=30, target=48)
    baseline = measure_function("baseline.training.time_step", splits, name, size).value
    job = f"MuVo step, `released`: {name}, {size} px"
    rows = [[f"{job}, the baseline", f"{1000 * baseline:.1f} ms", "1.0"]]
    overrides = splits | {"method": "muvo", "preset": "released", "muvo.warm_up": 0}
    overrides |= {"backbone": name, "pretrained": False, "image_size": size}
    variants = {"reshift": overrides}
    if has_gpu:
        variants["reshift with `--cuda-graph true`"] = overrides | {"cuda_graph": True}
    for title, variant in variants.items():
        seconds = workspace.time_candidate("step", variant).seconds
        rows.append([f"The same, {title}", f"{1000 * seconds:.1f} ms", f"{baseline / seconds:.1f}"])
    return rows


def time_default(workspace: Workspace, image_count: int) -> list[str]:
    splits = workspace.create_splits(source=image_count // 2, target=image_count // 2)
    _, run = workspace.run_adapt(splits | {"fine_tune": "false"}, workspace.create_directory())
    job = f"The default, frozen, from a cold cache: {image_count:,} images"
    return [job, f"{run.seconds:.0f} s", ""]


def main() -> None:
    import torch

    parser = argparse.ArgumentParser(prog="make gpu-check", allow_abbrev=False)
    add_config_arguments(parser, RunConfig, show_help=False)
    options = get_config_overrides(parser.parse_args(), RunConfig)
    has_gpu = torch.cuda.is_available()
    image_count = IMAGE_COUNT if has_gpu else TRIAL_IMAGE_COUNT
    with tempfile.TemporaryDirectory() as name:
        photos = Path(name, "photos")
        generate_images(photos, image_count, PHOTO_CLASS_COUNT, 300, ".jpg", seed=1)
        workspace = Workspace(photos, Path(), Path(name), options)
        rows = [*time_muvo_step(workspace, has_gpu), time_default(workspace, image_count)]
    commit = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True)
    results = {
        "command": "make gpu-check",
        "commit": commit.stdout.strip(),
        "hardware": torch.cuda.get_device_name() if has_gpu else f"No GPU; {platform.machine()}",
        "seeds": "0",
        "columns": ["Job", "Time", "Ratio"],
        "rows": rows,
    }
    file = Path("docs/results/speed-gpu.yaml" if has_gpu else "runs/gpu-check-on-cpu.yaml")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(
        text := yaml.safe_dump(results, sort_keys=False, default_flow_style=None), "utf-8"
    )
    print(f"{text}The results are in {file}")


if __name__ == "__main__":
    main()
