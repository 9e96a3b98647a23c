"""Command-line options, generated from the config dataclasses."""

import os
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from datamodules.errors import InputError
from experiments.config.methods import METHODS
from experiments.config.presets import ConfigOverrides
from experiments.config.resolve import format_flag, iterate_config_fields
from experiments.config.schema import RunConfig

SINGLE_INPUTS = (
    "target",
    "labels",
    "test",
    "classes",
    "data",
    "lists",
    "weights",
    "reviewed",
    "teacher",
    "previous",
    "config",
)


class StoreOption(Action):
    """argparse's default action drops the earlier values of a repeated option without a word."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        values = vars(namespace).setdefault("passed_values", {})
        if self.dest == "source" and "source" in values:
            earlier = values["source"]
            value = [*(earlier if isinstance(earlier, list) else [earlier]), value]
        elif values.get(self.dest, value) != value:
            if self.dest in SINGLE_INPUTS:
                raise InputError(f"{flag} is given twice, but takes one path. Combine the inputs.")
            print(f"{flag} is given twice: {value} overrides {values[self.dest]}.")
        values[self.dest] = value
        setattr(namespace, self.dest, value)


def parse_path(text: str) -> Path:
    """The shell does not expand the tilde in --out=~/runs."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path.expanduser can raise


def add_config_arguments(parser: ArgumentParser, schema: Any, show_help: bool = True) -> None:
    """Values stay strings, and are absent unless passed: the config layer parses and merges."""
    groups: dict[str, Any] = {"": parser}
    for key, field in iterate_config_fields(schema):
        group = key.rpartition(".")[0]
        if group not in groups:
            groups[group] = parser.add_argument_group(group) if show_help else parser
        default = _format_default(key, field.default, schema)
        groups[group].add_argument(
            format_flag(key),
            dest=key,
            default=SUPPRESS,
            nargs=_count_values(field.annotation),
            metavar=_get_metavar(field.annotation),
            help=f"{field.description}{default}" if show_help else SUPPRESS,
        )


def _format_default(key: str, default: object, schema: Any) -> str:
    """An option of `adapt` lists each method's default, starting with the default method's."""
    methods_by_value: dict[str, list[str]] = {}
    if schema is RunConfig:
        group = key.rpartition(".")[0]
        for name, spec in METHODS.items():
            if spec.trains and (not group or group in spec.config_groups):
                methods_by_value.setdefault(str(spec.defaults.get(key, default)), []).append(name)
    first, *others = methods_by_value or [str(default)]
    parts = [] if first == "None" else [f"default: {first}"]
    parts += [f"{value} for {', '.join(methods_by_value[value])}" for value in others]
    text = "; ".join(parts).replace("True", "true").replace("False", "false")
    return f" ({text.replace('None', 'derived')})" if text else ""


def get_config_overrides(arguments: Namespace, schema: Any) -> ConfigOverrides:
    keys = dict(iterate_config_fields(schema))
    return {key: value for key, value in vars(arguments).items() if key in keys}


def _count_values(annotation: Any) -> int | None:
    tuples = (kind for kind in (annotation, *get_args(annotation)) if get_origin(kind) is tuple)
    return next((len(get_args(kind)) for kind in tuples), None)


def _get_metavar(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    metavars = {Path: "PATH", bool: "true|false", str: "NAME"}
    return next((metavars[t] for t in (annotation, *get_args(annotation)) if t in metavars), "N")
