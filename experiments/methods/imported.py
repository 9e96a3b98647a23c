"""`reshift import`: a network that a user's own Trainer fitted, which is not trained further."""

import re
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from datamodules.base import DataOptions
from datamodules.errors import InputError
from datamodules.io.listing import get_class_index
from datamodules.pool import DESCRIPTION_KEY, InputDescription
from experiments.config.schema import RunConfig
from experiments.models.encoders import create_trainable_encoder
from experiments.models.model_io import HEAD_TYPES
from experiments.training.stage import Stage, StageResult
from muvo.head import PairBackbone
from peerreview.module import SupervisedModule

CLASS_ROWS_KEY = re.compile(r"head\.(weight|bias|(\d\.)?classifier\.weight)")


class UserCheckpoint(NamedTuple):
    state: dict[str, Tensor]  # Of the backbone and the head.
    backbone: str | None  # A timm name.
    description: InputDescription | None

    @property
    def architecture(self) -> str:
        """A key of `HEAD_TYPES`."""
        if "head.0.classifier.weight" in self.state:
            return "pair" if any(key.startswith("backbone.0.") for key in self.state) else "twin"
        return "cosine" if "head.classifier.weight" in self.state else "linear"


def read_checkpoint(file: Path) -> UserCheckpoint:
    try:
        contents = torch.load(file, map_location="cpu", weights_only=True)
        state = {
            k: v for k, v in contents["state_dict"].items() if k.startswith(("backbone.", "head."))
        }
    except Exception as error:  # Unpickling can raise any type.
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{file} cannot be read as a Lightning checkpoint: {cause}") from None
    if not any(map(CLASS_ROWS_KEY.fullmatch, state)):
        raise InputError(
            f"{file} is not from a module with a `backbone` and a linear or cosine `head`."
        )
    entries = [
        v[DESCRIPTION_KEY]
        for v in contents.values()
        if isinstance(v, dict) and DESCRIPTION_KEY in v
    ]
    if not entries and "DatasetDataModule" in contents:
        raise InputError(
            "A run needs RGB pixels, and a `transform` that resizes them to a square and "
            f"normalises each channel. The Datasets of {file} had something else."
        )
    name = contents.get("hyper_parameters", {}).get("backbone")
    description = InputDescription(**entries[0]) if entries else None
    return UserCheckpoint(state, name if isinstance(name, str) else None, description)


class ImportedStage(Stage):
    round_count = 0

    @staticmethod
    def get_data_options(config: RunConfig) -> DataOptions:
        return {"crop_ratio": 1}

    def create_components(self) -> None:
        assert self.config.checkpoint
        checkpoint, class_count = read_checkpoint(self.config.checkpoint), len(self.data.classes)
        encoder = create_trainable_encoder(self.config)
        if checkpoint.description:
            encoder.mean.copy_(torch.tensor(checkpoint.description.mean).view_as(encoder.mean))
            encoder.std.copy_(torch.tensor(checkpoint.description.std).view_as(encoder.std))
        is_pair = checkpoint.architecture == "pair"
        encoders = [encoder, deepcopy(encoder)] if is_pair else [encoder]
        self.module = SupervisedModule(PairBackbone(encoders) if is_pair else encoder, class_count)
        head_type = HEAD_TYPES[checkpoint.architecture]
        self.module.head = head_type(encoder.feature_dim * len(encoders), class_count)
        networks = [encoder.backbone for encoder in encoders]
        backbone = nn.ModuleList(networks) if is_pair else networks[0]
        try:
            network = nn.ModuleDict({"backbone": backbone, "head": self.module.head})
            network.load_state_dict(self._reorder_classes(checkpoint))
        except RuntimeError as error:
            raise InputError(
                f"{self.config.checkpoint} does not fit --backbone {self.config.backbone} with "
                f"{class_count} classes: {' '.join(str(error).split())[:300]}"
            ) from None

    def _reorder_classes(self, checkpoint: UserCheckpoint) -> dict[str, Tensor]:
        """Without stored names, the classes are taken to be in the source's sorted order."""
        if checkpoint.description is None:
            return checkpoint.state
        names = checkpoint.description.classes
        if len(names) != len(self.data.classes):
            raise InputError(f"The checkpoint has the classes {names}, not {self.data.classes}.")
        order = [get_class_index(name, names, "The checkpoint") for name in self.data.classes]
        return {
            k: v[order] if CLASS_ROWS_KEY.fullmatch(k) else v for k, v in checkpoint.state.items()
        }

    def finalise(self, figure_directory: Path | None) -> StageResult:
        return StageResult(f"imported from {self.config.checkpoint}", self.module.backbone)
