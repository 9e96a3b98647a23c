"""The Python API. Its imports are deferred, and no call changes process-wide state."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from datamodules.errors import InputError
from experiments.process_state import preserve_process_state

if TYPE_CHECKING:
    from experiments.artifacts.result import RunResult
    from experiments.deploy.predict import Prediction, Predictor
    from experiments.drift.monitor import DriftReport

__all__ = ["DriftReport", "InputError", "Prediction", "Predictor", "RunResult", "adapt", "distill"]


@preserve_process_state()
def adapt(
    source: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    target: str | PathLike[str] | None = None,
    *,
    output_directory: str | PathLike[str],
    config: str | PathLike[str] | None = None,
    verbose: bool = False,
    **options: Any,
) -> "RunResult":
    """Run or resume `reshift adapt`. `options` are config keys, such as `muvo={"warp": 0}`."""
    from experiments.config.resolve import flatten_config, resolve_config
    from experiments.console import create_console
    from experiments.runner.launch import launch_run

    options |= {key: path for key, path in (("source", source), ("target", target)) if path}
    run_config = resolve_config(
        flatten_config(options), Path(config).expanduser() if config else None
    )
    return launch_run(run_config, Path(output_directory), create_console(quiet=not verbose))


@preserve_process_state()
def distill(
    run: str | PathLike[str],
    *,
    output_directory: str | PathLike[str],
    verbose: bool = False,
    **options: Any,
) -> "RunResult":
    """Run or resume `reshift distill`. `options` are config keys."""
    from experiments.artifacts.derived_configs import resolve_student_config
    from experiments.config.resolve import flatten_config
    from experiments.console import create_console
    from experiments.runner.launch import launch_run

    config = resolve_student_config(Path(run), flatten_config(options))
    return launch_run(config, Path(output_directory), create_console(quiet=not verbose))


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "artifacts.result" if name == "RunResult" else "deploy.predict"
    with warnings.catch_warnings():  # Some imports add warning filters.
        return resolve_name(f"experiments.{module}:{name}")
