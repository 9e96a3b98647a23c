"""Device and precision selection."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from datamodules.errors import InputError
from datamodules.transforms.preprocessing import get_inference_batch_size
from experiments.config.schema import INT8_PRECISIONS, Accelerator, Precision


def select_accelerator(requested: Accelerator = "auto", device_count: int = 1) -> str:
    problem = _find_cuda_problem()
    accelerator = ("cpu" if problem else "cuda") if requested == "auto" else requested
    if accelerator == "cuda" and problem:
        raise InputError(f"--accelerator cuda is unavailable: {problem}. Use --accelerator cpu.")
    if accelerator == "mps" and not torch.backends.mps.is_available():
        raise InputError("--accelerator mps is unavailable: it needs Apple silicon and macOS.")
    available_count = {"cuda": torch.cuda.device_count(), "mps": 1}.get(accelerator, device_count)
    if device_count > available_count:
        raise InputError(f"--devices is {device_count}, but the GPU count is {available_count}.")
    return accelerator


def _find_cuda_problem() -> str | None:
    """torch reports a GPU as available even if its build has no kernels for it."""
    if not torch.cuda.is_available():
        return "torch finds no CUDA GPU"
    try:
        capability = torch.cuda.get_device_capability()
    except RuntimeError as error:
        return f"CUDA cannot start ({str(error).partition('.')[0]})"
    for kind, major, minor in re.findall(
        r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())
    ):
        # Binaries run within a major version, and PTX on any later GPU.
        if (int(major), int(minor)) <= capability and (
            kind == "compute" or int(major) == capability[0]
        ):
            return None
    return (
        None
        if torch.version.hip
        else f"this torch build has no kernels for the {torch.cuda.get_device_name()}"
    )


def get_device_name(accelerator: str) -> str:
    return torch.cuda.get_device_name() if accelerator == "cuda" else accelerator


def format_device_summary(accelerator: str, precision: Precision, device_count: int = 1) -> str:
    count = f"{device_count} x " if device_count > 1 else ""
    problem = torch.cuda.is_available() and _find_cuda_problem()
    reason = f" The GPU is not used: {problem}." if problem else ""
    return f"Device: {count}{get_device_name(accelerator)}, precision {precision}.{reason}"


def has_fast_int8() -> bool:
    capability = torch.backends.cpu.get_cpu_capability()
    return capability in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


def select_stored_precision(stored: Precision) -> Precision:
    """Return the precision in which to continue from a run that another machine may have made."""
    return "32" if stored in INT8_PRECISIONS and not has_fast_int8() else stored


@contextmanager
def disable_tf32() -> Iterator[None]:
    """By default cuDNN rounds the inputs of float32 convolutions to 10 mantissa bits."""
    cudnn: Any = torch.backends.cudnn
    # Reading `allow_tf32` raises if it disagrees with the newer flags, so all three are set.
    previous = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = previous[0] == "tf32"
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = previous


def get_worker_batch_size(image_size: int, device: torch.device) -> int:
    """Half a batch has the same throughput, and spreads few images over more cores."""
    return (get_inference_batch_size(image_size, device) + 1) // 2


def get_hardware_info(accelerator: str, device_count: int, precision: str) -> dict[str, Any]:
    host = {"machine": platform.machine(), "cores": os.cpu_count(), "precision": precision}
    return {"device": get_device_name(accelerator), "devices": device_count, **host}
