"""Options override a config file, which overrides the preset, which overrides the defaults."""

import difflib
import os
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from datamodules.errors import InputError
from datamodules.ssda_tasks import TASKS, validate_task
from experiments.config.backbones import parse_backbones
from experiments.config.methods import format_methods
from experiments.config.presets import ConfigOverrides
from experiments.config.schema import INT8_PRECISIONS, MOVABLE_INPUTS, RunConfig

T = TypeVar("T")


def iterate_config_fields(schema: Any, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for field in fields(schema):
        if is_dataclass(field.type):
            yield from iterate_config_fields(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, schema.__pydantic_fields__[field.name]


def format_flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def flatten_config(nested: dict[Any, Any], prefix: str = "") -> ConfigOverrides:
    flat: ConfigOverrides = {}
    for name, value in nested.items():
        key = prefix + str(name).replace("-", "_")
        is_literal = key in ("precision", "fine_tune") and isinstance(value, int)  # 32, or a bool
        value = str(value).lower() if is_literal else value
        flat |= flatten_config(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat


def serialise_config(config: RunConfig) -> dict[str, Any]:
    """Omit other methods' groups, so that a change in their defaults cannot affect this run."""
    return TypeAdapter(RunConfig).dump_python(config, mode="json", exclude=config.unused_groups)


def build_config(schema: type[T], values: ConfigOverrides) -> T:
    valid_keys = dict(iterate_config_fields(schema))
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key not in valid_keys:
            nearest = difflib.get_close_matches(key, valid_keys, n=1, cutoff=0)[0]
            raise InputError(f"Unknown config key '{key}'. Closest match: '{nearest}'.")
        group, _, leaf = key.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[leaf] = value
    try:
        return TypeAdapter(schema).validate_python(nested)
    except ValidationError as exception:
        error = exception.errors()[0]
        location = ".".join(map(str, error["loc"]))
        flag = format_flag(next(key for key in valid_keys if f"{location}.".startswith(f"{key}.")))
        raise InputError(f"{flag} cannot be {error['input']!r}. {error['msg']}.") from None


class ConfigLoader(yaml.SafeLoader):
    """Scalars other than null stay strings, for the schema to parse: `name: 010` is not 8."""

    yaml_implicit_resolvers = {
        character: [entry for entry in entries if entry[0].endswith((":null", ":merge"))]
        for character, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key in (key for key in keys if keys.count(key) > 1):
            raise yaml.YAMLError(f"the key '{key}' is repeated. Keep one; `source` can be a list.")
        return super().construct_mapping(node, deep)


def read_config_file(file: Path) -> ConfigOverrides:
    try:
        contents = yaml.load(file.read_bytes(), ConfigLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            f"The config {file} cannot be read: {' '.join(str(error).split())}"
        ) from None
    if not isinstance(contents, dict):
        raise InputError(f"The config {file} must be a YAML mapping, such as 'steps: 100'.")
    return flatten_config(contents)


def resolve_config(options: ConfigOverrides, file: Path | None = None) -> RunConfig:
    overrides = (read_config_file(file) if file else {}) | options
    requested = build_config(RunConfig, overrides)
    spec, name = requested.spec, requested.preset
    if name is not None and name not in spec.presets:
        if methods := format_methods(lambda other: name in other.presets):
            raise InputError(f"--preset {name} needs --method {methods}.")
        choices = ", ".join(spec.presets)
        raise InputError(f"--method {requested.method} has no preset '{name}'. Choose: {choices}.")
    paths: ConfigOverrides = {
        k: expand_path(v) for k, v in vars(requested).items() if isinstance(v, Path)
    }
    if isinstance(requested.source, list):
        paths["source"] = list(map(expand_path, requested.source)) or None
    preset = spec.presets[name] if name else {}
    config = build_config(RunConfig, spec.defaults | preset | overrides | paths)
    _validate_data_options(config)
    _validate_method_options(config)
    return config


def expand_path(path: Path) -> Path:
    """Return an absolute path, so that config.yaml works from any directory."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - Path.expanduser can raise


def _validate_data_options(config: RunConfig) -> None:
    is_custom = config.dataset == "folders"
    for key in ("source", "target") if is_custom else ("data",):
        if getattr(config, key) is None and not (key == "source" and config.classes):
            raise InputError(f"{format_flag(key)} is required. Pass a directory.")
    unused_keys = ["data"] if is_custom else [*MOVABLE_INPUTS, "rename_classes"]
    for key in unused_keys + ([] if config.dataset in TASKS else ["task", "lists"]):
        if getattr(config, key) is not None:
            raise InputError(f"{format_flag(key)} does not apply to --dataset {config.dataset}.")
    if config.dataset in TASKS:
        validate_task(config.dataset, config.task, config.shots)
    if config.batch_size % config.world_size or config.batch_size < 2 * config.world_size:
        raise InputError(
            f"--batch-size {config.batch_size} must be divisible by {config.world_size} devices, "
            "with at least two images each."
        )


def _validate_method_options(config: RunConfig) -> None:
    for group in sorted(config.unused_groups):
        if getattr(config, group) != getattr(RunConfig(), group):
            raise InputError(f"--{group} options do not apply to --method {config.method}.")
    if config.spec.has_teacher and not config.teacher:
        raise InputError(f"--method {config.method} needs a teacher. Use `reshift distill RUN`.")
    if config.spec.trains == bool(config.checkpoint):
        raise InputError("--checkpoint and --method import go together. Use `reshift import`.")
    has_several = config.backbone is None or len(parse_backbones(config.backbone, 224)) > 1
    if config.weights and has_several:
        raise InputError("--weights is for a single network. Name it with --backbone.")
    if len(parse_backbones(config.fine_tune_backbone, 224)) > 1:
        raise InputError("--fine-tune-backbone names a single network.")
    restrictions: list[tuple[Any, str, Any]] = [
        (config.muvo.uses_pool, "An unlabelled loss term", lambda spec: spec.uses_pool),
        (config.classes, "--classes", lambda spec: spec.freezes_backbone or spec.has_teacher),
        (config.teacher, "--teacher", lambda spec: spec.has_teacher),
        (config.fine_tune != "false", "--fine-tune", lambda spec: spec.freezes_backbone),
        (config.reviewed, "--reviewed", lambda spec: spec.uses_pool and not spec.has_rounds),
        (
            config.precision in INT8_PRECISIONS,
            "--precision int8",
            lambda spec: spec.freezes_backbone,
        ),
        (has_several, "More than one --backbone", lambda spec: spec.freezes_backbone),
        (config.review.reviewer == "panel", "The panel", lambda spec: spec.freezes_backbone),
        (
            config.disabled_augmentations,
            "--disabled-augmentations",
            lambda spec: not spec.has_rounds,
        ),
        (config.epoch_steps, "--epoch-steps", lambda spec: not spec.has_rounds),
        (config.compile, "--compile", lambda spec: not spec.freezes_backbone),
    ]
    for is_requested, feature, is_supported in restrictions:
        if is_requested and not is_supported(config.spec):
            raise InputError(f"{feature} is only for --method {format_methods(is_supported)}.")
