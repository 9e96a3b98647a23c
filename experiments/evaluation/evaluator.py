"""The base class of the evaluator callbacks, and their metrics."""

from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import Callback
from rich.console import Console
from torchmetrics.functional.classification import multiclass_confusion_matrix

from datamodules.splits import EvaluationLabels
from experiments.artifacts.result import RoundResult, SplitScores
from experiments.artifacts.run_directory import RunDirectory
from experiments.training.history import MetricHistory
from experiments.training.stage import Stage, StageResult


def compute_scores(confusion: torch.Tensor) -> SplitScores:
    """Balanced accuracy averages recall over only the classes that have true labels."""
    correct, support = confusion.diag().double(), confusion.sum(dim=1)
    precision, recall = correct / confusion.sum(dim=0).clamp_min(1), correct / support.clamp_min(1)
    accuracy, balanced = float(correct.sum() / support.sum()), float(recall[support > 0].mean())
    by_class: Any = {"precision": precision.tolist(), "recall": recall.tolist()}
    return SplitScores(accuracy=accuracy, balanced_accuracy=balanced, **by_class)


@dataclass(eq=False)
class Evaluator(Callback):
    stage: Stage
    labels: EvaluationLabels
    history: MetricHistory
    run: RunDirectory
    console: Console
    state_key = "Evaluator"

    def __post_init__(self) -> None:
        self.config, self.data = self.stage.config, self.stage.data
        self.true_labels = self.data.label_store.labels.copy()  # Indexed like the label store.
        self.true_labels[self.data.label_store.pool_indices] = self.labels.pool
        self.rounds: list[RoundResult] = []
        # Without `unknown` among the classes, only the final detector can answer these.
        self.has_unknown_test_images = bool((self.labels.test == len(self.data.classes)).any())
        self.baseline = self  # The evaluator whose round 0 is the source-only model.
        self.confusion: list[list[int]] = []  # From the latest test, as in `RunResult`.

    def finalise(self, result: StageResult) -> dict[str, Any]:
        """Write the plots, and return fields of `RunResult`. Every rank must call this."""
        raise NotImplementedError

    def evaluate_splits(self) -> dict[str, SplitScores]:
        """Return the scores of the validation and test splits, if they have images."""
        scores, count = {}, len(self.data.classes)
        by_split = {"validation": self.data.splits.labels["validation"], "test": self.labels.test}
        for split, labels in by_split.items():
            if (is_known := torch.tensor(labels) < count).any():
                predicted = self.data.predict(lambda x: self.stage.module(x).argmax(1), split)
                scores[split] = self._score(
                    predicted[is_known], torch.tensor(labels)[is_known], count, split
                )
        return scores

    def evaluate_open_set(self, logits: torch.Tensor, in_distribution: torch.Tensor) -> SplitScores:
        """A flag counts as the answer `unknown`."""
        count = len(self.data.classes)
        predicted = logits.argmax(dim=1).where(in_distribution >= 0.5, count)
        scores = self._score(predicted, torch.tensor(self.labels.test), count + 1, "test")
        return SplitScores(accuracy=scores.accuracy, balanced_accuracy=scores.balanced_accuracy)

    def _score(
        self, predicted: torch.Tensor, labels: torch.Tensor, count: int, split: str
    ) -> SplitScores:
        matrix = multiclass_confusion_matrix(predicted.long(), labels, count)
        if split == "test":
            self.confusion = [[*ij, int(matrix[*ij])] for ij in matrix.nonzero().tolist()]
        return compute_scores(matrix)

    def state_dict(self) -> dict[str, Any]:
        return {"rounds": [r.model_dump() for r in self.rounds], "confusion": self.confusion}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rounds = [RoundResult(**values) for values in state_dict["rounds"]]
        self.confusion = state_dict["confusion"]


def flatten_accuracy_metrics(scores: dict[str, SplitScores]) -> dict[str, float]:
    names = ("accuracy", "balanced_accuracy")
    return {f"{split}/{name}": getattr(s, name) for split, s in scores.items() for name in names}
