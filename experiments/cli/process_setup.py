"""Process-wide settings, applied only when reshift owns the process, before torch is imported."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress

from datamodules.io.storage import create_private_cache

# These libraries would otherwise write to the home directory or leave temporary files.
LIBRARY_DIRECTORIES = {
    "MPLCONFIGDIR": "matplotlib",
    "TORCHINDUCTOR_CACHE_DIR": "torch",
    "WANDB_CACHE_DIR": "wandb",
    "WANDB_DATA_DIR": "wandb",
}
GC_THRESHOLD = 100_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # From glibc's malloc.h.
TRAINING_MALLOC = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1}
# Prediction has small tensors, and must release the memory of each large image.
PREDICTION_MALLOC = {M_MMAP_THRESHOLD: 2**25, M_TRIM_THRESHOLD: 2**28}


def configure_process(is_prediction: bool = False) -> None:
    # Imports allocate millions of long-lived objects, which the collector would scan repeatedly.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    if sys.argv[1:2] in (["adapt"], ["update"], ["distill"]):  # They show their own progress.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Unreadable images are reported by name, and the decoder has its own size limit.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for name in ("tifffile", "imagecodecs"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with suppress(OSError):  # Prediction must also work with a read-only home directory.
        if os.access(directory := create_private_cache("libraries"), os.W_OK):
            for variable, name in LIBRARY_DIRECTORIES.items():
                os.environ.setdefault(variable, str(directory / name))
    if is_prediction:  # timm imports wandb if it can, which takes a third of a second.
        sys.modules.setdefault("wandb", None)  # type: ignore[arg-type]
    retain_freed_memory(is_prediction)


def retain_freed_memory(is_prediction: bool = False) -> None:
    if platform.libc_ver()[0] == "glibc":
        # Keep freed memory, or the kernel zeroes each step's pages again. Leave torch's
        # THP_MEM_ALLOC_ENABLE off: its alignment makes the retained heap grow at every step.
        for option, value in (PREDICTION_MALLOC if is_prediction else TRAINING_MALLOC).items():
            ctypes.CDLL(None).mallopt(option, value)


def start_parent_watchdog() -> None:
    """Lightning terminates rank zero when another rank fails, but not the reverse."""
    parent_id = os.getppid()

    def wait_for_parent_exit() -> None:
        while os.getppid() == parent_id:
            time.sleep(0.2)
        signal.raise_signal(signal.SIGKILL)

    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
