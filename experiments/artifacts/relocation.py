"""Record the new paths of a finished run's inputs."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.errors import InputError
from experiments.artifacts.labels import read_labels
from experiments.artifacts.pool_files import PoolFiles
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.resolve import expand_path


def relocate_inputs(run: RunDirectory, paths: Mapping[str, Path | list[Path]]) -> None:
    """`paths` is by config key. A new target must have the images that the run labelled."""
    run.read_result(allow_preliminary=True)
    config, changes = run.read_config(), dict[str, Any]()
    for key, value in paths.items():
        new_paths = [expand_path(path) for path in (value if isinstance(value, list) else [value])]
        if getattr(config, key) is None:
            raise InputError(f"{run.path} was made without --{key}. Omit that option.")
        if missing := [path for path in new_paths if not path.exists()]:
            raise InputError(f"--{key} ({missing[0]}) does not exist. Check the path.")
        changes[key] = new_paths if isinstance(value, list) else new_paths[0]
    if "target" in changes:
        names = [image.path for image in read_labels(run.labels_file)]
        if not PoolFiles(run, changes["target"], names).validate_images(names):
            raise InputError(
                f"--target ({changes['target']}) has none of the run's images, such as "
                f"{names[0]}. Pass the directory that those paths are relative to."
            )
    if changes:
        run.write_config(replace(config, **changes))
