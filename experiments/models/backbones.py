"""Backbones from timm, loaded strictly."""

from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import ResNet
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from datamodules.errors import InputError
from experiments.config.backbones import BackboneSpec
from experiments.config.schema import RunConfig
from experiments.models.hub import fetch_weights, get_pretrained_config, parse_pins

RESNET_STAGE_COUNT = 4


class SkipWeightInit(TorchFunctionMode):
    """Initialising and copying weights takes several times as long as reading them.

    With `shares_memory`, a parameter takes a loaded tensor's memory, which may be a mapped file.
    """

    RANDOM_FUNCTIONS = ("uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "erfinv_")
    SCALING_FUNCTIONS = ("mul_", "add_", "clamp_")  # The rest of a truncated normal distribution.

    def __init__(self, shares_memory: bool = False) -> None:
        super().__init__()
        self.shares_memory = shares_memory

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in self.RANDOM_FUNCTIONS:
            return args[0] if args else kwargs["tensor"]
        is_parameter = bool(args) and isinstance(args[0], nn.Parameter)
        if is_parameter and name in self.SCALING_FUNCTIONS:
            return args[0]
        if name == "__deepcopy__" and not is_parameter:  # timm copies a config's state dict.
            return args[0]
        if (
            is_parameter
            and name == "copy_"
            and self.shares_memory
            and args[0].shape == args[1].shape
        ):
            args[0].data = args[1].to(args[0].dtype).contiguous()
            return args[0]
        return func(*args, **(kwargs or {}))


def find_initial_weights(spec: BackboneSpec, config: RunConfig) -> Path | None:
    if config.weights or not config.pretrained:
        return config.weights
    return fetch_weights(spec.name, parse_pins(config.weight_pins).get(spec.name))


def create_backbone(
    spec: BackboneSpec, weights: Path | None = None, is_mapped: bool = False
) -> nn.Module:
    """Without `weights` the initialisation is random. With them, every tensor must match.

    If `is_mapped`, the file must not change while the network exists.
    """
    backbone = _create_full_backbone(spec, weights, is_mapped)
    if spec.stage_count:
        if not isinstance(backbone, ResNet):
            raise InputError(f"/{spec.stage_count} cuts only a ResNet, which {spec.name} is not.")
        for index in range(spec.stage_count + 1, RESNET_STAGE_COUNT + 1):
            backbone.set_submodule(f"layer{index}", nn.Sequential())
        feature_dim = backbone.feature_info[spec.stage_count]["num_chs"]
        backbone.num_features = backbone.head_hidden_size = feature_dim
    return backbone


def _create_full_backbone(spec: BackboneSpec, weights: Path | None, is_mapped: bool) -> nn.Module:
    config = get_pretrained_config(spec.name)
    options: dict[str, Any] = {"img_size": spec.size} if config.fixed_input_size else {}
    if weights is None:
        return timm.create_model(spec.name, num_classes=0, **options)
    with torch.device("meta"):
        names = list(timm.create_model(spec.name, num_classes=0, **options).state_dict())
    try:
        state = _select_backbone_tensors(timm.models.load_state_dict(str(weights)), names, config)
        # timm loads strictly only if the file's class count equals the model's.
        overlay = {"state_dict": state, "num_classes": 0, "label_offset": 0}
        with SkipWeightInit(shares_memory=is_mapped):
            return timm.create_model(spec.name, True, None, overlay, num_classes=0, **options)
    except Exception as error:  # Unpickling can raise any type.
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"{weights} has no weights for {spec.name}: {cause}") from None


def _select_backbone_tensors(
    state: dict[str, Tensor], names: list[str], config: Any
) -> dict[str, Tensor]:
    """Remove a wrapper's prefix, as in a Lightning checkpoint, and the classifier."""
    candidates = {key.removesuffix(names[0]) for key in state if key.endswith(f".{names[0]}")}
    prefixes = [p for p in candidates if sum(p + name in state for name in names) > len(names) / 2]
    if names[0] not in state and len(prefixes) > 1:
        raise ValueError(f"it contains several networks, {sorted(prefixes)}. Save one of them.")
    prefix = prefixes[0] if prefixes and names[0] not in state else ""
    state = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
    classifiers = [config.classifier] if isinstance(config.classifier, str) else config.classifier
    heads, expected = {name.split(".")[0] for name in classifiers or ()}, set(names)
    state = {k: v for k, v in state.items() if k in expected or k.split(".")[0] not in heads}
    for key, tensor in state.items():
        if tensor.is_floating_point() and tensor.sum(dtype=torch.float32).isnan():
            raise ValueError(f"{key} is not finite.")
    return state
