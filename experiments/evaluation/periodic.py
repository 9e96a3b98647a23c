"""Evaluate a stage without rounds, at a fixed step interval."""

from math import ceil
from typing import Any

import numpy as np
from pytorch_lightning import Trainer

from datamodules.io.csv_files import write_csv
from datamodules.io.listing import UNLABELLED
from datamodules.ssda_tasks import TASKS
from experiments.artifacts.result import BestValidationStep
from experiments.evaluation.evaluator import Evaluator, flatten_accuracy_metrics
from experiments.reporting import embedding_plots
from experiments.reporting.embedding_plots import IMAGES_PER_DOMAIN, MAX_CLASS_COUNT
from experiments.reporting.figures import plot_curves
from experiments.training.stage import StageResult

DEFAULT_EVALUATION_COUNT = 4


class PeriodicEvaluator(Evaluator):
    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        interval = self.config.evaluate_every or ceil(self.config.steps / DEFAULT_EVALUATION_COUNT)
        steps = self.data.schedule.get_step_range(trainer.current_epoch)
        if steps.stop // interval > steps.start // interval or steps.stop == self.config.steps:
            self.history.log_metrics(trainer, flatten_accuracy_metrics(self.evaluate_splits()))
            row = self.history.rows[-1]
            names = ("validation/accuracy", "test/accuracy", "train/confident_share")
            summary = "; ".join(f"{name} {row[name]:.1%}" for name in names if name in row)
            self.console.print(f"Step {steps.stop:,}: {summary or 'trained'}")

    def finalise(self, result: StageResult) -> dict[str, Any]:
        if not self.config.spec.trains:
            metrics = flatten_accuracy_metrics(self.evaluate_splits())
            self.history.log_metrics(self.stage.module.trainer, metrics)
        if self.config.report:
            self._write_plots()
        if not (rows := [row for row in self.history.rows if "test/accuracy" in row]):
            return {"test": None}
        test = {name: rows[-1][f"test/{name}"] for name in ("accuracy", "balanced_accuracy")}
        if not (self.config.spec.uses_pool or self.config.teacher):
            test["source_only_accuracy"] = test["accuracy"]
        # Only the standard benchmarks take their validation images from the target.
        best_step = select_best_validation_step(rows) if self.config.dataset in TASKS else None
        return {"test": test, "validation_chosen": best_step}

    def _write_plots(self) -> None:
        """Plot the curves, and a t-SNE embedding of the features: MuVo's Figure 7."""
        store, labels, run = self.data.label_store, self.true_labels, self.run
        both = store.source_indices, store.pool_indices  # Sorted by digest, so in random order.
        source, target = (i[labels[i] < MAX_CLASS_COUNT][:IMAGES_PER_DOMAIN] for i in both)
        indices = np.concatenate([source, target])
        vectors = self.data.predict(self.stage.embed, indices).numpy()
        if self.stage.module.trainer.is_global_zero:
            x, y = embedding_plots.embed_2d(vectors, self.config.seed).round(3).T.tolist()
            domains = ["source"] * len(source) + ["target"] * len(target)
            names = ["" if i == UNLABELLED else self.data.classes[i] for i in labels[indices]]
            rows = zip(x, y, domains, names, strict=True)
            write_csv(run.embedding_file, ("x", "y", "domain", "class"), rows)
            files = {self.config.name or self.config.method: run.embedding_file}
            embedding_plots.plot_feature_embeddings(files, run.figures / "map.png")
            if self.config.spec.trains:
                plot_curves(self.history.rows, run.figures / "curves.png")


def select_best_validation_step(rows: list[dict[str, float]]) -> BestValidationStep:
    """The score that papers report. A tie goes to the later step."""
    best = max(rows, key=lambda row: (row["validation/accuracy"], row["step"]))
    return BestValidationStep(step=int(best["step"]), accuracy=best["test/accuracy"])
