"""The `reshift` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from blender.config import PRESETS as RENDER_PRESETS
from blender.config import RecordingConfig, RenderConfig
from blender.errors import RenderError
from datamodules.errors import InputError
from experiments.benchmarks.catalogue import BENCHMARKS
from experiments.cli import commands
from experiments.cli.options import StoreOption, add_config_arguments, parse_path
from experiments.cli.process_setup import configure_process
from experiments.config.particles import ParticleConfig
from experiments.config.schema import MOVABLE_INPUTS, Accelerator, Precision, RunConfig
from experiments.extras import require_extra, require_training_libraries

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
LABEL_FORMATS = ("directories", "fiftyone", "label-studio")
PREDICTOR_COMMANDS = ("predict", "export-labels")  # Those of the distribution without torch.
COMMAND_EXTRAS = {
    "crops": "particles",
    "dashboard": "dashboard",
    "leaderboard": "onnx",
    "particles": "particles",
    "record": "render",
    "render": "render",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("reshift", description="Image domain adaptation.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, usage: str, out: str = "") -> argparse.ArgumentParser:
        usage = f"%(prog)s {usage} {f'--out {out} ' if out else ''}[options]"
        command = subparsers.add_parser(name, help=summary, usage=usage, allow_abbrev=False)
        command.description = summary
        command.register("action", None, StoreOption)
        handler = getattr(commands, f"run_{name.replace('-', '_')}_command")
        command.set_defaults(command=name, handler=handler)
        if out:
            command.add_argument(
                "--out", type=parse_path, required=True, metavar=out, help="output path"
            )
        return command

    summary = "Train a classifier for the target images, and label them."
    adapt = add_command("adapt", summary, "--source DIR|CSV --target DIR", "RUN")
    adapt.add_argument(
        "--config", type=parse_path, metavar="FILE", help="a YAML file like config.yaml"
    )
    add_config_arguments(adapt, RunConfig)

    predict = add_command("predict", "Label new images.", "RUN|MODEL.onnx PATH...", "FILE.csv")
    export = add_command("export", "Write a run's model as ONNX.", "RUN", "FILE.onnx")
    export.add_argument(
        "--precision",
        choices=commands.EXPORT_PRECISIONS,
        default="32",
        help="int8 is for a distilled run",
    )
    summary = "Train a small, fast network on a run's labels. Accepts the options of adapt."
    distill = add_command("distill", summary, "RUN", "SMALL_RUN")
    add_config_arguments(distill, RunConfig, show_help=False)
    summary = "Adapt again on a grown pool, keeping a run's options and your answers."
    update = add_command("update", summary, "RUN [--target DIR]", "NEW_RUN")
    add_config_arguments(update, RunConfig, show_help=False)
    summary = "Make a run of a checkpoint from your own Trainer. Accepts the options of adapt."
    import_command = add_command("import", summary, "FILE.ckpt [--source DIR --target DIR]", "RUN")
    import_command.add_argument("file", type=parse_path, metavar="FILE.ckpt")
    add_config_arguments(import_command, RunConfig, show_help=False)
    summary = "Write labels as class directories, or for FiftyOne or Label Studio."
    usage = "RUN|PREDICTIONS.csv --format NAME"
    export_labels = add_command("export-labels", summary, usage, "PATH")
    export_labels.add_argument("--format", choices=LABEL_FORMATS, required=True)
    export_labels.add_argument("--copy", action="store_true", help="copy images; default: link")
    label = add_command("label", "Label images in a local page, adapt again, and audit.", "RUN")
    label.add_argument("--port", type=int, default=0, metavar="N", help="default: a free one")
    summary = "Draw a random sample to label, and certify the model's labels from its answers."
    audit = add_command("audit", summary, "RUN|PREDICTIONS.csv")
    audit.add_argument("--size", type=int, metavar="N", help="default: 150, then as many as needed")
    audit.add_argument("--class", dest="class_name", metavar="NAME", help="certify this class only")
    for flag in ("--min-precision", "--confidence-level"):
        audit.add_argument(flag, type=float, metavar="FRACTION", help="default: as before, or 0.95")
    for command in (label, audit, export_labels):
        for key in MOVABLE_INPUTS:
            command.add_argument(
                f"--{key}", type=parse_path, metavar="PATH", help="its new path, if it has moved"
            )
    for command in (predict, export, distill, update, label, audit, export_labels):
        command.add_argument("run", type=parse_path, metavar="RUN", help="a finished run directory")
    predict.add_argument(
        "paths", type=parse_path, nargs="+", metavar="PATH", help="files or directories"
    )
    predict.add_argument("--probabilities", action="store_true", help="a column for each class")
    predict.add_argument("--summary", type=parse_path, metavar="FILE.json", help="counts and drift")
    predict.add_argument("--fail-on-drift", action="store_true", help="exit with status 3 on drift")
    predict.add_argument("--precision", choices=get_args(Precision), default="auto")
    predict.add_argument("--accelerator", choices=get_args(Accelerator), default="auto")

    render = add_command("render", "Render simple shapes with Blender.", "[--preset NAME]", "DIR")
    render.add_argument("--preset", choices=RENDER_PRESETS, default="paper", help="size and counts")
    summary = "Render a recording of tumbling particles, with its ground truth."
    record = add_command("record", summary, "[--seed N]", "DIR")
    for command, schema in ((render, RenderConfig), (record, RecordingConfig)):
        command.add_argument(
            "--blender", metavar="PROGRAM", help="a Blender executable, instead of bpy"
        )
        add_config_arguments(command, schema)

    summary = "Detect and track the particles in a recording. With --run, also classify them."
    particles = add_command("particles", summary, "FRAMES", "DIR")
    particles.add_argument(
        "frames", type=parse_path, metavar="FRAMES", help="a directory, TIFF stack or video"
    )
    particles.add_argument("--run", type=parse_path, help="a finished run, or its ONNX file")
    add_config_arguments(particles, ParticleConfig)
    summary = "Normalise your own labelled crops as particles does its detections."
    crops = add_command("crops", summary, "CROPS", "DIR")
    crops.add_argument("crops", type=parse_path, metavar="CROPS", help="class directories")

    summary = "Compare methods on your own images or a paper's. Accepts the options of adapt."
    usage = "--source DIR --target DIR --test DIR | NAME --data DIR"
    benchmark = add_command("benchmark", summary, usage, "DIR")
    benchmark.add_argument("benchmark", choices=BENCHMARKS, nargs="?", default="folders")
    benchmark.add_argument(
        "--jobs", type=int, metavar="N", help="runs at once; default: one per GPU"
    )
    summary = "Compare the default with baselines on each data set. Accepts the options of adapt."
    leaderboard = add_command("leaderboard", summary, "--data DIR", "DIR")
    for command, seeds in ((benchmark, [0]), (leaderboard, [0, 1, 2])):
        command.add_argument("--seeds", type=int, nargs="+", default=seeds, metavar="N")
        command.add_argument("--variants", nargs="+", metavar="NAME", help="methods or table rows")
        command.add_argument("--tasks", nargs="+", metavar="NAME", help="default: all")
        add_config_arguments(command, RunConfig, show_help=False)

    report = add_command("report", "Compare finished runs in a table and plots.", "RUN...")
    report.add_argument(
        "runs", type=parse_path, nargs="+", metavar="RUN", help="or a directory of runs"
    )
    report.add_argument("--out", type=parse_path, default=Path("report"), metavar="DIR")

    summary = "Show the cache's size, prune it, or carry weights to a machine without a network."
    cache = add_command("cache", summary, "[--prune | --export FILE | --import FILE]")
    actions = cache.add_mutually_exclusive_group()
    actions.add_argument("--prune", action="store_true", help="delete cached images and features")
    for name, description in (("export", "write a bundle"), ("import", "install a bundle")):
        actions.add_argument(
            f"--{name}", dest=f"{name}_file", type=parse_path, metavar="FILE", help=description
        )
    cache.add_argument("--backbone", metavar="NAME,NAME", help="further timm models to export")
    cache.add_argument("--older-than", type=float, default=0, metavar="DAYS", help="since last use")

    dashboard = add_command("dashboard", "Create the wandb workspaces, online.", "--entity NAME")
    dashboard.add_argument("--entity", required=True, metavar="NAME", help="a wandb user or team")
    dashboard.add_argument("--project", default=os.environ.get("WANDB_PROJECT", "reshift"))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # reshift owns the process.
        configure_process(is_prediction=sys.argv[1:2] == ["predict"])
    try:
        arguments = build_parser().parse_args(argv)
        _require_dependencies(arguments.command)
        return arguments.handler(arguments) or 0
    except (InputError, RenderError) as error:
        return _report_error(str(error), EXIT_BAD_INPUT)
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
        return _report_error(f"{error.filename} cannot be used: {error.strerror}.", EXIT_BAD_INPUT)
    except OSError as error:
        return _report_error(f"{error}. Fix the cause, then repeat the command.", EXIT_FAILURE)
    except MemoryError:
        return _report_error("Out of memory. Use fewer images, or a larger machine.", EXIT_FAILURE)
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # Naming the type would import torch.
            raise
        message = "The GPU is out of memory. Reduce --batch-size, or use --accelerator cpu."
        return _report_error(message, EXIT_FAILURE)
    except KeyboardInterrupt:
        return _report_error("Interrupted. Repeat the command to resume.", EXIT_INTERRUPTED)


def _require_dependencies(command: str) -> None:
    if command not in PREDICTOR_COMMANDS:
        require_training_libraries(f"reshift {command}")
    if command in COMMAND_EXTRAS:
        require_extra(COMMAND_EXTRAS[command], f"reshift {command}")


def _report_error(message: str, exit_status: int) -> int:
    print(f"reshift: {message}", file=sys.stderr)
    return exit_status
