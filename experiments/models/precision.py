"""Choose a precision and kernels by timing them on this processor, once."""

import hashlib
import json
import platform
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import torch
from filelock import FileLock
from timm.layers import Attention
from timm.models.vision_transformer import Block
from torch import nn

from datamodules.errors import InputError
from datamodules.io.storage import create_private_cache, write_text_atomic
from experiments.config.schema import BF16_PRECISIONS, INT8_PRECISIONS, Precision
from experiments.hardware import has_fast_int8
from experiments.models.int8 import FLOAT_LAYER_COUNT, quantise_linear_layers
from experiments.models.winograd import use_winograd

Workload = Literal["inference", "training"]
Kernel = Callable[[], object]

MEASUREMENT_VERSION = 1
CPU_INFO = Path("/proc/cpuinfo")
WINOGRAD = "winograd"  # A kernel for training in float32.
BLOCK_COUNT = 12
ROUND_COUNT = 5
MAX_SLOWDOWN = 3  # A kernel this much slower than the fastest is not timed again.
MIN_SPEED_UP = 1.08  # Below this, the more exact kernel is kept.


def cast_frozen_network(
    network: nn.Module,
    precision: Precision,
    device: torch.device,
    float_layer_count: int = FLOAT_LAYER_COUNT,
) -> None:
    """Cast once: autocast would cast the weights again for each batch."""
    dtype = torch.bfloat16 if precision in BF16_PRECISIONS else torch.float32
    if precision in INT8_PRECISIONS:
        quantise_linear_layers(network, dtype, float_layer_count)
    network.to(dtype)
    if dtype == torch.bfloat16 and device.type == "cpu":
        for module in network.modules():
            if isinstance(module, Attention):  # For so few tokens, plain products are faster.
                module.fused_attn = False  # type: ignore[misc]


def select_precision(
    requested: Precision, accelerator: str, workload: Workload, allow_int8: bool = False
) -> Precision:
    if requested not in get_args(Precision):
        raise InputError(f"precision cannot be {requested!r}. Choose from {get_args(Precision)}.")
    if requested != "auto":
        return requested
    if accelerator != "cpu":
        is_native = accelerator == "cuda" and torch.cuda.is_bf16_supported(
            including_emulation=False
        )
        return "bf16" if is_native else "32"
    seconds = load_timings(workload)
    if WINOGRAD in seconds:
        seconds["32"] = min(seconds["32"], seconds[WINOGRAD])
    for name, float_name in zip(INT8_PRECISIONS, ("32", "bf16"), strict=True):
        if name in seconds:  # The first block stays in floating point.
            seconds[name] += (seconds[float_name] - seconds[name]) / BLOCK_COUNT
    best: Precision = "32"
    candidates: tuple[Precision, ...] = ("bf16", *INT8_PRECISIONS) if allow_int8 else ("bf16",)
    for name in candidates:
        if name in seconds and MIN_SPEED_UP * seconds[name] < seconds[best]:
            best = name
    return best


def is_winograd_faster() -> bool:
    seconds = load_timings("training")
    return MIN_SPEED_UP * seconds[WINOGRAD] < seconds["32"]


def load_timings(workload: Workload) -> dict[str, float]:
    """Return each kernel's seconds. All processes of a run read the same measurement."""
    key = repr((MEASUREMENT_VERSION, workload, torch.__version__, _describe_processor()))
    with suppress(OSError):  # Prediction must also work with a read-only home directory.
        file = create_private_cache("timings") / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                write_text_atomic(file, json.dumps(measure_kernels(workload)))
            return json.loads(file.read_bytes())
    return measure_kernels(workload)


def _describe_processor() -> list[str]:
    """A virtual machine's model name may be the same across generations, but not its flags."""
    if not CPU_INFO.exists():
        return [platform.processor(), platform.node()]
    lines = CPU_INFO.read_text().partition("\n\n")[0].splitlines()
    return [line for line in lines if line.startswith(("model", "flags", "Features", "CPU part"))]


def measure_kernels(workload: Workload) -> dict[str, float]:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.set_grad_enabled(workload == "training"):
            if workload == "training":
                return _time_kernels(create_training_kernels())
            return _time_kernels(create_inference_kernels())
    finally:
        torch.set_num_threads(thread_count)


def _time_kernels(kernels: Mapping[str, Kernel]) -> dict[str, float]:
    """Rounds alternate, and only this thread's time counts, so other load affects no choice."""
    seconds: dict[str, float] = {}
    for round_index in range(ROUND_COUNT):
        for name, kernel in kernels.items():
            # The first round includes compilation.
            if round_index > 1 and seconds[name] > MAX_SLOWDOWN * min(seconds.values()):
                continue
            start_time = time.thread_time()
            kernel()
            duration = time.thread_time() - start_time
            seconds[name] = min(seconds.get(name, duration), duration)
    return seconds


def create_inference_kernels() -> dict[str, Kernel]:
    """One block of the default backbones, on three images."""
    block, tokens = Block(dim=768, num_heads=12).eval(), torch.randn(3, 100, 768)
    kernels: dict[str, Kernel] = {}
    for precision in get_args(Precision)[1:]:
        if precision in INT8_PRECISIONS and not has_fast_int8():
            continue
        if precision in BF16_PRECISIONS and not _has_bf16_kernels():
            continue
        cast_frozen_network(network := deepcopy(block), precision, torch.device("cpu"), 0)
        inputs = tokens.bfloat16() if precision in BF16_PRECISIONS else tokens
        kernels[precision] = partial(network, inputs)
    return kernels


def create_training_kernels() -> dict[str, Kernel]:
    """Both passes through one of a ResNet's middle layers."""
    layers = nn.Conv2d(128, 128, 3, padding=1, bias=False), nn.BatchNorm2d(128), nn.ReLU()
    network = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    maps = torch.randn(24, 128, 16, 16).to(memory_format=torch.channels_last).requires_grad_()

    def run_passes(network: nn.Module, is_bf16: bool) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=is_bf16):
            loss = network(maps).sum()
        loss.backward()

    use_winograd(winograd_network := deepcopy(network))
    kernels: dict[str, Kernel] = {
        "32": partial(run_passes, network, is_bf16=False),
        WINOGRAD: partial(run_passes, winograd_network, is_bf16=False),
    }
    if _has_bf16_kernels():
        kernels["bf16"] = partial(run_passes, network, is_bf16=True)
    return kernels


def _has_bf16_kernels() -> bool:
    """Without oneDNN's, torch falls back to scalar code, which would take seconds to time."""
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
