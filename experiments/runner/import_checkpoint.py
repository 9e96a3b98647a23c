"""The config of a run that takes its network from a user's checkpoint."""

from pathlib import Path

from PIL import Image

from datamodules.errors import InputError
from datamodules.io.csv_files import write_csv
from datamodules.raw_images import convert_to_pixels
from datamodules.torch_datasets import DatasetDataModule, get_image
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.presets import ConfigOverrides
from experiments.config.resolve import expand_path, resolve_config
from experiments.config.schema import RunConfig
from experiments.methods.imported import read_checkpoint

SPLIT_KEYS = {"source": "source", "pool": "target", "given": "labels", "test": "test"}


def resolve_import_config(
    file: Path, options: ConfigOverrides, run: RunDirectory, data: DatasetDataModule | None = None
) -> RunConfig:
    """The checkpoint supplies what `options` omit. The images of `data` are saved in `run`."""
    checkpoint = read_checkpoint(expand_path(file))
    values: ConfigOverrides = {"backbone": checkpoint.backbone}
    if description := checkpoint.description:
        values |= {"image_size": description.image_size, "fit": description.fit}
        values |= {
            k: v for k, v in description.paths.items() if k == "source" or "target" not in options
        }
    if not (options.get("backbone") or checkpoint.backbone):
        raise InputError(
            f"{file} does not name its backbone. A run can rebuild only a timm model: pass its "
            "name as --backbone."
        )
    if not (values | options).get("image_size"):
        raise InputError(f"{file} does not record its input size. Pass --image-size.")
    if data is not None:
        values |= _save_datasets(data, run)
    return resolve_config(values | options | {"method": "import", "checkpoint": file})


def _save_datasets(data: DatasetDataModule, run: RunDirectory) -> ConfigOverrides:
    """An image's file name is its index. The target's labels are never read."""
    if run.is_finished():
        raise InputError(f"{run.path} is a finished run. Use a new output directory.")
    data.prepare_data()
    run.create_directory()
    paths: ConfigOverrides = {}
    for split, key in SPLIT_KEYS.items():
        dataset, directory, rows = data.datasets[split], run.imported_images / key, []
        for index in range(len(dataset)):
            if (pixels := convert_to_pixels(get_image(dataset[index]))) is None:
                raise InputError(f"Image {index} of `{key}` is neither 8-bit nor from 0 to 1.")
            directory.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(file := directory / f"{index:07d}.png", compress_level=1)
            if split != "pool":  # The paths of --labels are not relative to their CSV.
                name = str(file) if key == "labels" else f"{key}/{file.name}"
                rows.append((name, data.classes[data.labels[split][index]], "yes"))
            paths[key] = directory if split == "pool" else directory.with_suffix(".csv")
        if rows:
            write_csv(paths[key], ("path", "label", "new"), rows)
    return paths
