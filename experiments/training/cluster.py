"""Choose the cluster environment from how the process was launched.

Lightning's own detection reads the allocation (SLURM_NTASKS) and the job's name, so it waits for
tasks that were never started, and treats every task of an interactive `srun` as rank zero.
"""

import os
import re
import signal

from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from datamodules.errors import InputError
from experiments.config.schema import RunConfig


class SlurmStepEnvironment(SLURMEnvironment):
    """The tasks of one `srun`. Automatic requeueing is off, since it would save in mid-epoch."""

    def __init__(self) -> None:
        self.auto_requeue, self.requeue_signal = False, signal.SIGUSR1

    def world_size(self) -> int:
        return int(os.environ["SLURM_STEP_NUM_TASKS"])

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """`create_cluster_environment` has validated the step."""


def create_cluster_environment(config: RunConfig) -> ClusterEnvironment:
    """With a mismatch in the counts, the ranks would wait for each other indefinitely."""
    step_task_count = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    is_elastic = TorchElasticEnvironment.detect()
    is_srun = step_task_count > 1 and not is_elastic
    count = step_task_count if is_srun else int(os.environ.get("WORLD_SIZE") or 1)
    options = f"--devices {config.devices} on --nodes {config.nodes}"
    if (count > 1 or is_elastic or config.nodes > 1) and count != config.world_size:
        needed = f"{config.world_size} processes from srun or torchrun"
        raise InputError(f"{options} needs {needed}, but there are {count}.")
    if not is_srun:  # Without srun, Lightning starts the other ranks, also in a batch job.
        return TorchElasticEnvironment() if is_elastic else LightningEnvironment()
    layout = os.environ.get("SLURM_STEP_TASKS_PER_NODE", str(config.devices))  # As in "4(x2),3".
    if set(re.sub(r"\(x\d+\)", "", layout).split(",")) != {str(config.devices)}:
        raise InputError(
            f"{options} needs `srun --ntasks-per-node {config.devices}`, not {layout}."
        )
    return SlurmStepEnvironment()
