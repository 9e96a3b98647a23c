"""Undo the process-wide side effects of torch, Lightning, wandb and their imports."""

import logging
import os
import random
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def preserve_environment() -> Iterator[None]:
    environment = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


@contextmanager
def preserve_process_state(*silenced_loggers: str) -> Iterator[None]:
    """Restore warning filters, the environment, signal handlers, random states and cuDNN flags."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with ExitStack() as stack:
        stack.enter_context(preserve_environment())
        stack.enter_context(warnings.catch_warnings())
        stack.callback(random.setstate, random.getstate())
        import numpy as np
        import torch

        # Reading a CUDA generator initialises CUDA, which fails if the driver is too old.
        cuda_device_count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
        stack.enter_context(torch.random.fork_rng(range(cuda_device_count)))
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        for logger in map(logging.getLogger, silenced_loggers):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) != handler:
                    signal.signal(number, handler)
