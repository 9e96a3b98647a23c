"""Configs for runs that continue from a finished one."""

from pathlib import Path

from experiments.artifacts.run_directory import RunDirectory
from experiments.config.presets import STUDENT_IMAGE_SIZE, ConfigOverrides
from experiments.config.resolve import resolve_config
from experiments.config.schema import RunConfig

DATA_KEYS = (
    "source",
    "target",
    "labels",
    "test",
    "classes",
    "rename_classes",
    "dataset",
    "data",
    "task",
    "shots",
    "lists",
    "fit",
)


def resolve_student_config(teacher: Path, options: ConfigOverrides) -> RunConfig:
    """The student uses the teacher's images, unless `options` say where they have moved."""
    (run := RunDirectory(teacher.expanduser())).require_finished()
    config = run.read_config()
    inherited = {key: getattr(config, key) for key in DATA_KEYS}
    if "backbone" not in options:
        inherited["image_size"] = min(config.image_size or STUDENT_IMAGE_SIZE, STUDENT_IMAGE_SIZE)
    return resolve_config(inherited | options | {"method": "distill", "teacher": teacher})
