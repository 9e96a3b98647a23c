"""Run a benchmark's variants and seeds."""

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, product
from pathlib import Path
from typing import NamedTuple

from datamodules.concurrency import get_available_cpu_count
from datamodules.errors import InputError
from datamodules.ssda_tasks import TASKS
from experiments.artifacts.run_directory import RunDirectory
from experiments.benchmarks.catalogue import BENCHMARKS, VARIANTS, Benchmark
from experiments.config.methods import METHODS
from experiments.config.presets import ConfigOverrides
from experiments.config.resolve import resolve_config
from experiments.config.schema import RunConfig
from experiments.console import create_console

MAX_JOB_COUNT = 256


class RunSelection(NamedTuple):
    """None selects the benchmark's default."""

    variants: Sequence[str] | None = None
    tasks: Sequence[str] | None = None
    seeds: Sequence[int] = (0,)


def resolve_variant(
    benchmark: Benchmark, variant: str, options: ConfigOverrides, seed: int
) -> RunConfig:
    """Options of a config group, such as --muvo.warp, apply only to the methods that have it."""
    if variant not in VARIANTS:
        choices = ", ".join(benchmark.variants)
        raise InputError(f"There is no variant '{variant}'. Choose from: {choices}.")
    method = (benchmark.shared | VARIANTS[variant]).get("method", RunConfig().method)
    groups = METHODS[method].config_groups
    protocol = benchmark.network_protocol if "muvo" in groups else {}
    values = benchmark.shared | protocol | options | VARIANTS[variant] | {"seed": seed}
    unused = tuple(f"{group}." for group in RunConfig(method=method).unused_groups)
    return resolve_config(
        {key: value for key, value in values.items() if not key.startswith(unused)}
    )


def plan_runs(
    name: str, selection: RunSelection, options: ConfigOverrides, directory: Path
) -> dict[Path, RunConfig]:
    """Validate every run's config before the first run starts."""
    benchmark, options = BENCHMARKS[name], {"group": name} | options
    for single, several in (("seed", "seeds"), ("task", "tasks"), ("method", "variants")):
        if single in options:
            raise InputError(f"A benchmark takes --{several}, not --{single}.")
    shared = benchmark.shared | options
    variants = list(selection.variants or benchmark.default_variants or ["all"])
    if variants == ["all"]:
        has_labels = shared["dataset"] != "folders" or "labels" in options
        variants = [name for name in benchmark.variants if has_labels or name != "decota"]
    if shared["dataset"] == "folders" and "test" not in options:
        raise InputError("A comparison needs --test: labelled target images, to score each method.")
    runs = {}
    for seed, variant in product(selection.seeds, variants):
        named = options | {"name": variant}
        if shared["dataset"] not in TASKS:
            values = named if shared["dataset"] == "folders" else options
            runs[directory / variant / f"seed{seed}"] = resolve_variant(
                benchmark, variant, values, seed
            )
            continue
        tasks = selection.tasks or benchmark.tasks.get(variant, TASKS[shared["dataset"]])
        for shots, task in product([shared["shots"]] if "shots" in shared else (1, 3), tasks):
            config = resolve_variant(
                benchmark, variant, named | {"task": task, "shots": shots}, seed
            )
            runs[directory / variant / f"{task}-{shots}shot" / f"seed{seed}"] = config
    return runs


def plan_workers(
    job_count: int | None, gpu_names: Sequence[str], cpu_count: int
) -> list[dict[str, str]]:
    """Return the environment of each concurrent run. By default there is one for each GPU."""
    count = job_count or max(len(gpu_names), 1)
    workers = [{"OMP_NUM_THREADS": str(max(cpu_count // count, 1))} for _ in range(count)]
    for variables, name in zip(workers, cycle(gpu_names), strict=False):
        variables["CUDA_VISIBLE_DEVICES"] = name
    return workers


def _list_gpus(config: RunConfig) -> list[str]:
    import torch

    from experiments.hardware import select_accelerator

    if config.world_size > 1 or select_accelerator(config.accelerator) != "cuda":
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


def run_sweep(runs: dict[Path, RunConfig], job_count: int | None = None) -> None:
    """Finished runs are skipped, and interrupted ones resumed."""
    from experiments.runner import launch  # After validation, since it loads torch.

    console, first = create_console(), next(iter(runs.values()))
    if job_count is not None and not 1 <= job_count <= (
        1 if first.world_size > 1 else MAX_JOB_COUNT
    ):
        raise InputError(
            f"--jobs cannot be {job_count}. Use 1 to {MAX_JOB_COUNT}, and 1 with --devices."
        )
    workers = plan_workers(job_count, _list_gpus(first), get_available_cpu_count())
    pending = deque(enumerate(runs.items(), start=1))

    def run_pending(variables: dict[str, str]) -> None:
        try:
            while True:
                try:
                    number, (directory, config) = pending.popleft()
                except IndexError:
                    return
                console.print(f"\nRun {number} of {len(runs)}: {directory}", style="bold")
                if len(workers) == 1:
                    launch.launch_run(config, directory, console)
                else:
                    launch.run_in_subprocess(config, RunDirectory(directory), True, variables)
        finally:
            pending.clear()  # After a failure, the other workers only finish their runs.

    if len(workers) == 1:
        return run_pending({})
    with ThreadPoolExecutor(len(workers)) as executor:
        list(executor.map(run_pending, workers))
