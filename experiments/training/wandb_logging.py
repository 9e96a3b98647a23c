"""The run's wandb record, written through Lightning's `WandbLogger`."""

import os
import secrets
import shutil
from collections.abc import Iterable
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from datamodules.errors import InputError
from datamodules.io.storage import write_text_atomic
from experiments.artifacts.result import RunResult
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.resolve import serialise_config
from experiments.config.schema import RunConfig

# An account or the environment can enable these, which record the working directory's repository.
NO_CODE: Any = {"save_code": False, "disable_code": True, "disable_git": True}


class WandbRun:
    """A context manager that logs nothing until `start`, and marks the run failed on an error."""

    def __init__(self, run: RunDirectory, config: RunConfig) -> None:
        self.run, self.config = run, config
        self._logger: WandbLogger | None = None
        self._logged_step: float = 0

    def __enter__(self) -> "WandbRun":
        return self

    def __exit__(self, exception_type: Any, *_: Any) -> None:
        if self._logger:
            self._logger.experiment.finish(exit_code=int(exception_type is not None))

    def start(self, rows: Iterable[dict[str, float]]) -> None:
        """Continue an online run. An offline run cannot be continued, so `rows` are replayed."""
        if self.config.wandb != "disabled" and self._logger is None:
            is_online, id_file = self.config.wandb == "online", self.run.path / "wandb/online-id"
            is_resumed = is_online and id_file.exists()
            superseded = list(self.run.path.glob("wandb/offline-run-*"))
            self._logger = self._create_logger(id_file.read_text() if is_resumed else None)
            rows = () if is_resumed else rows
            if is_online:
                write_text_atomic(id_file, self._logger.experiment.id)
            for directory in superseded:
                shutil.rmtree(directory, ignore_errors=True)
        for row in rows:
            if row["step"] > self._logged_step:
                self.log_metrics(row)

    def log_metrics(self, metrics: dict[str, Any]) -> None:
        self._logged_step = metrics.get("step", self._logged_step)
        if self._logger:
            self._logger.log_metrics(metrics)

    def log_result(self, result: RunResult) -> None:
        if self._logger is None:
            return
        import wandb

        values = {"seconds": result.seconds, "estimated_accuracy": result.estimated_accuracy}
        values |= result.test.model_dump(exclude_defaults=True) if result.test else {}
        metrics: dict[str, Any] = {f"result/{k}": v for k, v in values.items() if v is not None}
        # Embedding plots show points. Only the report shows the user's images.
        if plots := self.run.list_embedding_plots()[-wandb.Image.MAX_ITEMS :]:
            metrics["embedding"] = [wandb.Image(str(file), caption=file.stem) for file in plots]
        if self.config.wandb_images and self.config.report:
            metrics["report"] = wandb.Html(str(self.run.report_file), inject=False)
        self.log_metrics(metrics)

    def _create_logger(self, run_id: str | None) -> WandbLogger:
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        config = self.config
        is_offline = config.wandb == "offline"  # wandb reads system metrics over a TCP socket.
        try:
            experiment = wandb.init(
                project=os.environ.get("WANDB_PROJECT", "reshift"),
                id=run_id or secrets.token_hex(6),
                resume="allow" if config.wandb == "online" else None,
                reinit="create_new",  # WandbLogger would otherwise reuse the caller's own run.
                name="/".join(self.run.path.absolute().parts[-3:]),
                group=config.group,
                job_type=config.name or config.method,
                dir=self.run.path,
                mode=config.wandb,
                config=serialise_config(config),
                settings=wandb.Settings(
                    silent=is_offline, x_disable_stats=is_offline, console="off", **NO_CODE
                ),
            )
        except wandb.errors.Error as error:
            raise InputError(f"wandb could not start: {error} Or use --wandb disabled.") from None
        experiment.define_metric("*", step_metric="step")
        experiment.define_metric("review/*", step_metric="round")
        return WandbLogger(experiment=experiment)
