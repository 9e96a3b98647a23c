"""Evaluate each round's model and review."""

from statistics import mean
from typing import Any

from pytorch_lightning import Trainer

from datamodules.io.listing import UNLABELLED
from experiments.artifacts.result import RoundResult, SplitScores
from experiments.evaluation.evaluator import Evaluator, flatten_accuracy_metrics
from experiments.reporting.round_plots import plot_run_rounds
from experiments.reporting.semicircle_plot import plot_semicircles
from experiments.reporting.summary import format_round_summary
from experiments.training.stage import StageResult
from peerreview.review import ReviewResult


class RoundEvaluator(Evaluator):
    def evaluate_round(
        self, trainer: Trainer, review: ReviewResult | None, counts: dict[str, float]
    ) -> None:
        """A listener of `SelfTrainingCallback`."""
        index, scores = len(self.rounds), self.evaluate_splits()
        if review and (self.true_labels[self.data.label_store.pool_indices] != UNLABELLED).any():
            is_correct = review.proposed == self.true_labels
            counts = counts | {"accepted_right": int(is_correct[review.decision.accepted].sum())}
        validation, test = scores.get("validation"), scores.get("test")
        record = RoundResult(round=index, validation=validation, test=test, review=counts)
        self.rounds.append(record)
        metrics = {"round": index, **flatten_accuracy_metrics(scores)}
        if test:
            metrics |= {"test/precision": mean(test.precision), "test/recall": mean(test.recall)}
        self.history.log_metrics(trainer, metrics | {f"review/{k}": v for k, v in counts.items()})
        self.console.print(format_round_summary(self.rounds[-1]))
        if trainer.is_global_zero and self.config.report and review and review.decision.semicircles:
            file = self.run.figures / f"map-round-{index:02d}.png"
            plot_semicircles(review, self.true_labels, self.data.classes, index, file)

    def finalise(self, result: StageResult) -> dict[str, Any]:
        assert self.stage.self_training is not None
        if self.stage.module.trainer.is_global_zero and self.config.report:
            pool_size = len(self.data.label_store.pool_indices)
            plot_run_rounds(self.rounds, pool_size, self.data.classes, self.run.figures)
        first, test = self.baseline.rounds[0].test, self.rounds[-1].test
        if first and test:
            scores = {"accuracy": test.accuracy, "balanced_accuracy": test.balanced_accuracy}
            test = SplitScores.model_validate(scores | {"source_only_accuracy": first.accuracy})
        reason = str(self.stage.self_training.stop_reason)
        return {"test": test, "stopped_because": reason, "rounds": self.rounds}
