"""A run's inputs: its DataModule, imported pseudo-labels, and the config values they determine."""

import hashlib
from dataclasses import replace
from math import ceil
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from datamodules.base import AdaptationDataModule, DataOptions
from datamodules.coil20 import Coil20DataModule
from datamodules.errors import InputError
from datamodules.image_folder import ImageFolderDataModule
from datamodules.io.class_names import NamePolicy
from datamodules.io.csv_files import read_csv
from datamodules.io.image_cache import ProgressTracker, skip_progress
from datamodules.io.listing import get_class_index
from datamodules.shapes import ShapesDataModule
from datamodules.ssda import SsdaDataModule
from datamodules.transforms.label_preservation import AUGMENTATIONS
from datamodules.visda import VisdaDataModule
from experiments.artifacts.labels import ACCEPTED
from experiments.artifacts.result import RunWarning
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.backbones import (
    DEFAULT_BACKBONES,
    INT8_VALIDATED_BACKBONES,
    SIGLIP,
    VISION_LANGUAGE_REPOSITORIES,
)
from experiments.config.schema import RunConfig
from experiments.extras import require_extra
from experiments.hardware import select_accelerator, select_stored_precision
from experiments.models.hub import fetch_text_files, parse_pins, pin_weights
from experiments.models.precision import Workload, select_precision
from experiments.training.cluster import create_cluster_environment
from muvo.config import resolve_defaults
from peerreview.recipe import Recipe

GPU_EPOCH_STEPS = 100


def validate_inputs(config: RunConfig, output_directory: Path) -> None:
    others = ((key, getattr(config, key)) for key in ("target", "labels", "test"))
    for key, path in (*(("source", path) for path in config.sources), *others):
        if path and output_directory.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"--out ({output_directory}) is inside --{key} ({path}), so output PNG files "
                "would be read as input. Use a directory outside it."
            )
    if config.weights and not config.weights.is_file():
        raise InputError(f"--weights ({config.weights}) is not a file. Check the path.")
    for name in parse_augmentations(config.disabled_augmentations) - set(AUGMENTATIONS):
        raise InputError(
            f"There is no augmentation '{name}'. Choose from: {', '.join(AUGMENTATIONS)}."
        )
    create_cluster_environment(config)
    select_accelerator(config.accelerator, config.devices)
    if (config.review.reviewer, config.review.embedding) == ("semicircles", "ivis"):
        require_extra("ivis", "--review.embedding ivis")


def parse_augmentations(text: str | None) -> set[str]:
    return set(map(str.strip, (text or "none").split(","))) - {"none"}


def load_data(
    config: RunConfig, track: ProgressTracker = skip_progress, run: RunDirectory | None = None
) -> AdaptationDataModule:
    options: DataOptions = resolve_name(config.spec.stages[0]).get_data_options(config)
    options |= {"image_size": config.image_size, "batch_size": config.batch_size, "fit": config.fit}
    options |= {"normalise": False, "seed": config.seed, "track_progress": track}
    data: AdaptationDataModule
    if config.data is None:
        assert config.target
        data = ImageFolderDataModule(
            config.sources,
            config.target,
            labels=config.labels,
            test=config.test,
            class_file=config.classes,
            rename_file=config.rename_classes,
            name_policy=_create_name_policy(config, run),
            **options,
        )
    elif config.task:
        data_type = {t.dataset: t for t in SsdaDataModule.__subclasses__()}[config.dataset]
        data = data_type(config.data, config.task, config.shots, config.lists, **options)
    else:
        data_types = {
            "shapes": ShapesDataModule,
            "coil20": Coil20DataModule,
            "visda": VisdaDataModule,
        }
        data = data_types[config.dataset](config.data, **options)
    data.format1_skipped = run.read_format1_skipped() if run else None
    data.prepare_data()
    return data


def _create_name_policy(config: RunConfig, run: RunDirectory | None) -> NamePolicy | None:
    if run and run.is_started():  # Its fingerprints reject other inputs.
        return None
    if earlier := config.teacher or config.previous:
        RunDirectory(earlier).require_finished()
        return NamePolicy(config.allow_new_classes, RunDirectory(earlier).read_result().classes)
    return NamePolicy(config.allow_new_classes)


def resolve_runtime_config(
    config: RunConfig, data: AdaptationDataModule, run: RunDirectory | None = None
) -> RunConfig:
    """Fill in the values that depend on the data, the hardware and the hub, and configure `data`.

    A started run keeps its stored values, so that it can move to another machine.
    """
    class_count, size = len(data.classes), data.splits.image_size
    stored = run.read_config() if run and run.is_started() else None
    if "muvo" in config.spec.config_groups:
        if (config.muvo.negatives or 0) >= class_count:
            raise InputError(f"--muvo.negatives must be below the {class_count} classes.")
        disabled = config.disabled_augmentations or (stored and stored.disabled_augmentations)
        if not (disabled or stored):
            disabled = ",".join(sorted(data.detect_unsafe_augmentations())) or "none"
        muvo = resolve_defaults(config.muvo, class_count, config.steps)
        epoch_steps = config.epoch_steps or (
            stored.epoch_steps if stored else _select_epoch_steps(config)
        )
        config = replace(
            config, muvo=muvo, disabled_augmentations=disabled or None, epoch_steps=epoch_steps
        )
    config = replace(config, backbone=config.backbone or DEFAULT_BACKBONES, image_size=size)
    if stored:
        config = _restore_changed_defaults(config, stored)
    elif config.spec.freezes_backbone:
        config = replace(config, recipe=Recipe().digest)
    data.disabled_augmentations = parse_augmentations(config.disabled_augmentations)
    data.network_input_size = max(spec.size for spec in config.backbones)
    names, pins = [spec.name for spec in config.backbones], (stored or config).weight_pins
    if config.pretrained and not config.weights and not (run and run.is_finished()):
        pins = pin_weights(names, pins)
        for name in names if config.spec.freezes_backbone else ():
            fetch_text_files(name, parse_pins(pins)[name])
    can_read = set(parse_pins(pins)) & VISION_LANGUAGE_REPOSITORIES.keys()
    if (
        config.classes
        and not config.teacher
        and (not can_read or config.panel.without == "class-names")
    ):
        raise InputError(f"--classes needs a pretrained vision-language --backbone: {SIGLIP}.")
    precision = config.precision
    if precision == "auto" and stored:
        precision = select_stored_precision(stored.precision)
    elif precision == "auto" and config.previous:  # Its features are cached in that precision.
        precision = select_stored_precision(RunDirectory(config.previous).read_config().precision)
    allow_int8 = config.spec.freezes_backbone and set(names) <= INT8_VALIDATED_BACKBONES
    workload: Workload = "inference" if config.spec.freezes_backbone else "training"
    accelerator = select_accelerator(config.accelerator)
    precision = select_precision(precision, accelerator, workload, allow_int8)
    return replace(config, weight_pins=pins, precision=precision)


def _restore_changed_defaults(config: RunConfig, stored: RunConfig) -> RunConfig:
    """A default may have changed since the run started. `--fine-tune auto` keeps its outcome."""
    defaults = {}
    if config.spec.freezes_backbone:
        preset = config.spec.presets.get(config.preset or "", {})
        defaults = {"backbone": preset.get("backbone", DEFAULT_BACKBONES), "fine_tune": "auto"}
    if stored.recipe != Recipe().digest:
        defaults |= {
            key: getattr(RunConfig(), key) for key in ("fine_tune_backbone", "fine_tune_steps")
        }
    keys = [key for key, default in defaults.items() if getattr(config, key) == default]
    return replace(config, recipe=stored.recipe, **{key: getattr(stored, key) for key in keys})


def prepare_fine_tuning(config: RunConfig, run: RunDirectory) -> tuple[RunConfig, list[RunWarning]]:
    """Fetch and pin the fine-tuned network's weights now, so that the run cannot fail midway."""
    warnings: list[RunWarning] = []
    if not config.spec.freezes_backbone or run.is_finished():
        return config, warnings
    if config.recipe != Recipe().digest:
        message = "Another version started this run. For this version's recipe, use a new --out."
        warnings.append(RunWarning(code="mixed_recipe", message=message))
    is_baseline = config.review.reviewer != "panel" or not config.rounds
    can_fine_tune = config.fine_tune == "true" or (config.fine_tune == "auto" and not is_baseline)
    if can_fine_tune and config.pretrained:
        try:
            names = [*parse_pins(config.weight_pins), config.fine_tune_spec.name]
            stored_pins = run.read_config().weight_pins if run.is_started() else None
            known_pins = ",".join(filter(None, (stored_pins, config.weight_pins)))
            config = replace(config, weight_pins=pin_weights(names, known_pins))
        except InputError as error:
            if config.fine_tune == "true":
                raise
            config = replace(config, fine_tune="false")
            warnings.append(
                RunWarning(code="not_fine_tuned", message=f"This run cannot fine-tune. {error}")
            )
    return config, warnings


def _select_epoch_steps(config: RunConfig) -> int | None:
    """On a GPU, the default epochs of at most ten steps would be mostly overhead."""
    if select_accelerator(config.accelerator) != "cuda":
        return None
    return min(GPU_EPOCH_STEPS, config.evaluate_every or GPU_EPOCH_STEPS, ceil(config.steps / 8))


def import_pseudo_labels(data: AdaptationDataModule, path: Path) -> str:
    """Add a finished run's accepted labels to the label store, and return their fingerprint."""
    store, names = data.label_store, data.splits.images["pool"].names
    run = RunDirectory(path)
    run.require_finished()
    if run.read_fingerprints()["pool"] != data.splits.fingerprints["pool"]:
        raise InputError(f"--reviewed ({run.path}) has other target images. Use the same --target.")
    indices = {names[i - store.pool_indices[0]]: i for i in store.get_unlabelled_indices()}
    labels = {
        indices[row["path"]]: get_class_index(row["label"], data.classes, str(run.labels_file))
        for row in read_csv(run.labels_file)
        if row.get("status") == ACCEPTED and row.get("path") in indices
    }
    if not labels:
        raise InputError(f"--reviewed ({run.path}) accepted no labels. Use a run that did.")
    store.add_pseudo_labels(np.array(list(labels)), np.array(list(labels.values())))
    return hashlib.sha256(store.labels.tobytes()).hexdigest()
