"""Replay a static training step as CUDA graphs, so that the host launches no kernel of it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch.utils._pytree import tree_flatten

EAGER_CALL_COUNT = 3  # cuDNN's autotuning and lazy state must come before the capture.


class GraphedFunction:
    """Calls `function` eagerly at first, and then replays a graph for each structure of inputs.

    Arguments are nested collections of CUDA tensors. The next call overwrites the result.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._stream = function, torch.cuda.Stream()
        self._call_counts, self._graphs = Counter[Any](), dict[Any, Any]()

    def __call__(self, *arguments: Any) -> Any:
        tensors, structure = tree_flatten(arguments)
        key = structure.num_nodes, *(tensor.shape for tensor in tensors)
        self._call_counts[key] += 1
        if self._call_counts[key] <= EAGER_CALL_COUNT:
            # Autograd records the stream of a first pass, which must not be the default one.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self.function(*arguments)
            torch.cuda.current_stream().wait_stream(self._stream)
            return result
        if key not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
            # The loader's threads pin memory meanwhile, which the global mode forbids.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._graphs[key] = graph, inputs, self.function(*structure.unflatten(inputs))
        graph, inputs, result = self._graphs[key]
        for destination, tensor in zip(inputs, tensors, strict=True):
            destination.copy_(tensor)
        graph.replay()
        return result


class CudaGraphCapture(Callback):
    """Wraps the DataModule's `augment_batch` and the module's `run_step`. It must come first."""

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        for group in trainer.optimizers[0].param_groups:
            group["capturable"] = True
        pl_module.run_step = GraphedFunction(pl_module.run_step)
        trainer.datamodule.augment_batch = GraphedFunction(trainer.datamodule.augment_batch)

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step == self._step:  # A replay bypasses Lightning's optimiser wrapper.
            progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
            progress.increment_ready()
            progress.increment_completed()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        for group in checkpoint["optimizer_states"][0]["param_groups"]:
            group["capturable"] = False  # The run may resume on a CPU.

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        del pl_module.run_step, trainer.datamodule.augment_batch
        pl_module.zero_grad()  # The gradients would keep the graph's memory pool alive.
