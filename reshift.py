"""The Python API and the command. Imports are deferred, and no call changes process-wide state."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datamodules.errors import InputError
    from datamodules.torch_datasets import DatasetDataModule
    from experiments.artifacts.result import RunResult
    from experiments.deploy.predict import Prediction, Predictor
    from experiments.drift.monitor import DriftReport

__all__ = ["DriftReport", "InputError", "Prediction", "Predictor", "RunResult"]
__all__ += ["adapt", "distill", "export", "import_checkpoint"]

_ROOT = Path(__file__).parent
_PACKAGES = ("blender", "datamodules", "experiments", "muvo", "peerreview")
_EXPORTS = {
    "DatasetDataModule": "datamodules.torch_datasets",
    "DriftReport": "experiments.drift.monitor",
    "ImageFolderDataModule": "datamodules.image_folder",
    "InputError": "datamodules.errors",
    "Prediction": "experiments.deploy.predict",
    "Predictor": "experiments.deploy.predict",
    "RunResult": "experiments.artifacts.result",
}
_hidden_modules: dict[str, ModuleType] = {}  # Ours, between calls, where a project has the name.


@contextmanager
def _use_own_packages() -> Iterator[None]:
    """A project may have its own `experiments` or `datamodules`. They are set aside meanwhile."""
    shadowed = [name for name in _PACKAGES if not _is_own_package(name)]
    if not shadowed:
        yield
        return

    def pop_modules() -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in shadowed]
        return {name: sys.modules.pop(name) for name in names}

    project_modules = pop_modules()
    sys.modules.update(_hidden_modules)
    try:
        for name in set(shadowed) - sys.modules.keys():
            spec = PathFinder.find_spec(name, [str(_ROOT)])
            assert spec and spec.loader
            sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        yield
    finally:
        _hidden_modules.update(pop_modules())
        sys.modules.update(project_modules)


def _is_own_package(name: str) -> bool:
    spec = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
    return bool(
        spec and spec.origin and Path(spec.origin).parent.resolve() == (_ROOT / name).resolve()
    )


@contextmanager
def _isolate_call() -> Iterator[None]:
    with _use_own_packages():
        from experiments.extras import require_training_libraries
        from experiments.process_state import preserve_process_state

        require_training_libraries("This function")
        with preserve_process_state():
            yield


@_isolate_call()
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


@_isolate_call()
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


@_isolate_call()
def import_checkpoint(
    checkpoint: str | PathLike[str],
    datamodule: "DatasetDataModule | None" = None,
    *,
    output_directory: str | PathLike[str],
    verbose: bool = False,
    **options: Any,
) -> "RunResult":
    """Run `reshift import`. The images of a `DatasetDataModule` are saved in the run."""
    from datamodules.torch_datasets import DatasetDataModule
    from experiments.artifacts.run_directory import RunDirectory
    from experiments.config.resolve import expand_path, flatten_config
    from experiments.console import create_console
    from experiments.runner.import_checkpoint import resolve_import_config
    from experiments.runner.launch import launch_run

    run = RunDirectory(expand_path(Path(output_directory)))
    data = datamodule if isinstance(datamodule, DatasetDataModule) else None
    config = resolve_import_config(Path(checkpoint), flatten_config(options), run, data)
    return launch_run(config, run.path, create_console(quiet=not verbose))


@_isolate_call()
def export(run: str | PathLike[str], file: str | PathLike[str], precision: str = "32") -> None:
    """Run `reshift export`."""
    from experiments.cli.commands import export_run

    export_run(Path(run).expanduser(), Path(file).expanduser(), str(precision))


@_use_own_packages()
def main() -> int:
    from experiments.cli.main import main as run_command

    return run_command()


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with warnings.catch_warnings(), _use_own_packages():  # Some imports add warning filters.
        value = resolve_name(f"{_EXPORTS[name]}:{name}")
        if name == "Predictor":  # It imports its backend when it is constructed.
            value.import_context = _use_own_packages
    return value


if __name__ == "__main__":
    sys.exit(main())
