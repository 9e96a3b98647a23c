"""The deployed model, and model.pt, which stores all of it except unchanged hub weights."""

from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from datamodules.errors import InputError
from datamodules.io.decoding import DecodeOptions
from experiments.artifacts.migrations import migrate_model
from experiments.artifacts.run_directory import RunDirectory
from experiments.artifacts.tensor_files import is_valid_archive, load_tensors, save_tensors
from experiments.config.schema import INT8_PRECISIONS, Precision
from experiments.models.backbones import create_backbone, find_initial_weights
from experiments.models.encoders import ConcatEncoder, Encoder, FrozenEncoder, load_frozen_encoder
from experiments.models.ood import IMAGE_RANK, PROTOTYPE_RANK, OodDetector, compute_contrast
from experiments.models.precision import cast_frozen_network
from muvo.head import CosineHead, PairBackbone, PairHead, TwinHead
from peerreview.head import CentredHead

PROTOTYPE_FORMAT = 3  # The first whose detector holds no features of single images.
HEAD_TYPES: dict[str, Any] = {"centred": CentredHead, "linear": nn.Linear, "cosine": CosineHead}
HEAD_TYPES |= {"twin": TwinHead, "pair": PairHead}


class PredictionBatch(NamedTuple):
    probabilities: Tensor  # (n, classes), after temperature scaling
    confidence: Tensor  # (n,): the maximum probability times the in-distribution score
    is_ood: Tensor


def apply_scores(logits: Tensor, temperature: float, in_distribution: Tensor) -> PredictionBatch:
    probabilities = (logits.float() / temperature).softmax(dim=1)
    confidence = probabilities.amax(dim=1) * in_distribution
    return PredictionBatch(probabilities, confidence, in_distribution < 0.5)


def is_exact_in_half(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.half().float().equal(tensor)


def save_model(
    file: Path,
    temperature: float,
    fine_tuned: dict[str, Tensor] | None,
    **modules: nn.Module | None,
) -> None:
    """`modules` are the head, the OOD detector and, unless it has hub weights, the encoder."""
    states = {name: m.cpu().state_dict() for name, m in modules.items() if m is not None}
    if "encoder" in states:
        states["encoder"] = {
            k: v.half() if is_exact_in_half(v) else v for k, v in states["encoder"].items()
        }
    architecture = next(k for k, kind in HEAD_TYPES.items() if isinstance(modules["head"], kind))
    states |= {"fine_tuned": fine_tuned} if fine_tuned else {}
    save_tensors({"architecture": architecture, "temperature": temperature, **states}, file)


class InferenceModel(nn.Module):
    """A finished run's model, from decoded images of shape (n, 3, size, size) to predictions."""

    encoder: Any

    def __init__(self, run: RunDirectory) -> None:
        super().__init__()
        run.require_finished()
        result, config = run.read_result(), run.read_config()
        if not is_valid_archive(run.model_file):
            raise InputError(
                f"{run.model_file} is missing or corrupt. To write it again, delete "
                f"{run.result_file} and repeat the adapt command, which keeps any labels you typed."
            )
        migrate_model(state := load_tensors(run.model_file))
        self.config, self.classes, self.temperature = config, result.classes, state["temperature"]
        self.options = DecodeOptions.from_dict(result.preprocessing)
        self.is_frozen, self.uses_autocast = state["architecture"] == "centred", False
        specs, self.fine_tuned_state = config.backbones, state.get("fine_tuned")
        files = [None if "encoder" in state else find_initial_weights(s, config) for s in specs]
        backbones = [
            (create_backbone(s, f, is_mapped=True), s.size)
            for s, f in zip(specs, files, strict=True)
        ]
        if self.is_frozen:
            self.encoder = ConcatEncoder(FrozenEncoder(*backbone) for backbone in backbones)
            if "encoder" in state:
                self.encoder.load_state_dict(state.pop("encoder"))
            if "fine_tuned" in state:
                self.encoder.append(load_frozen_encoder(config.fine_tune_spec, state["fine_tuned"]))
            head_input: Any = [dim for encoder in self.encoder for dim in encoder.feature_dims]
        else:
            self.encoder = Encoder(*backbones[0])
            head_input = self.encoder.feature_dim
            if state["architecture"] == "pair":
                self.encoder = PairBackbone([self.encoder, deepcopy(self.encoder)])
                head_input *= 2
        self.head = HEAD_TYPES[state["architecture"]](head_input, len(self.classes))
        stored = state["ood_detector"]
        rank = PROTOTYPE_RANK if state["format"] >= PROTOTYPE_FORMAT else IMAGE_RANK
        self.ood_detector = OodDetector(stored["source"], stored["pool"], rank)
        state["ood_detector"] = self.ood_detector.state_dict() | stored  # Format 1 lacks some.
        for name, module in self.named_children():
            if name in state:
                module.load_state_dict(state[name])
        self.eval().requires_grad_(False)

    def set_precision(self, precision: Precision, device: torch.device) -> None:
        if precision in INT8_PRECISIONS and not self.is_frozen:
            raise InputError("--precision int8 is only for runs with frozen backbones.")
        self.uses_autocast = precision == "bf16" and not self.is_frozen
        for encoder in self.encoder if self.is_frozen else ():
            cast_frozen_network(encoder.backbone, precision, device)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return the fields of a `PredictionBatch`, and the backbones' features."""
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.uses_autocast):
            features = self.encoder(images)
            logits = self.head(features)
        scores = self.ood_detector.compute_scores(features)
        in_distribution = self.ood_detector(scores, compute_contrast(images))
        return *apply_scores(logits, self.temperature, in_distribution), features.float()
