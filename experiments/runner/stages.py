"""Fit a run's stages, each with its evaluator and its checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from pytorch_lightning import Callback

from datamodules.base import AdaptationDataModule
from datamodules.errors import InputError
from datamodules.splits import EvaluationLabels
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.schema import RunConfig
from experiments.console import ProgressDisplay
from experiments.evaluation.evaluator import Evaluator
from experiments.evaluation.periodic import PeriodicEvaluator
from experiments.evaluation.rounds import RoundEvaluator
from experiments.runner.outputs import write_preliminary_outputs
from experiments.training.history import MetricHistory
from experiments.training.stage import Stage, StageResult
from experiments.training.trainer import fit_stage


@dataclass
class StageFitter:
    """The `StageRunner` of a run. It holds the true labels, which no stage can reach."""

    config: RunConfig
    data: AdaptationDataModule
    true_labels: EvaluationLabels
    run: RunDirectory
    history: MetricHistory
    progress: ProgressDisplay
    callbacks: Sequence[Callback]
    checkpoint_interval: float | None
    evaluators: list[Evaluator] = field(default_factory=list)

    def fit_stage(
        self, stage_type: type[Stage], index: int, previous: StageResult | None
    ) -> StageResult:
        config, console = self.config, self.progress.console
        torch.manual_seed(config.seed)
        stage = stage_type(config, self.data, previous)
        path = self.run.get_checkpoint_path(index)
        if not path.exists():
            is_cached = stage.load_cached_result()
            if not is_cached and previous and previous.review and not previous.fine_tuned:
                write_preliminary_outputs(previous, self.evaluators[-1])
            if message := stage.format_announcement():
                console.print(message)
        evaluator = self._create_evaluator(stage)
        stage_callbacks = (self.history, stage.self_training, evaluator, *stage.callbacks)
        callbacks = [*filter(None, stage_callbacks), *self.callbacks]
        try:
            trainer = fit_stage(stage, callbacks, path, self.checkpoint_interval, self.progress)
        except FloatingPointError as error:
            group = "training" if stage.self_training else "muvo"
            option = f"--{group}.learning-rate (currently {stage.module.config.learning_rate})"
            raise InputError(f"{error} Reduce {option}, and use a new --out.") from None
        self.history.step_offset += trainer.global_step
        return stage.finalise(self.run.figures if config.report else None)

    def _create_evaluator(self, stage: Stage) -> Evaluator:
        evaluator_type = RoundEvaluator if stage.self_training else PeriodicEvaluator
        evaluator = evaluator_type(
            stage, self.true_labels, self.history, self.run, self.progress.console
        )
        if stage.self_training and isinstance(evaluator, RoundEvaluator):
            stage.self_training.listeners.append(evaluator.evaluate_round)
        self.evaluators.append(evaluator)
        evaluator.baseline = self.evaluators[0]
        return evaluator
