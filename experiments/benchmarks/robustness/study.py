"""The benchmark's tables. Each data set is scored by a recipe that was chosen without it."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from experiments.benchmarks.robustness import selection
from experiments.benchmarks.robustness.cases import Case
from experiments.benchmarks.robustness.scoring import CaseScores, score_case
from experiments.reporting.tables import Table
from peerreview.config import AblatedComponent
from peerreview.recipe import Recipe

ABLATIONS: tuple[AblatedComponent, ...] = ("class-names", "prototypes", "graph", "label-shift")


def run_study(cases: Sequence[Case], recipe: Recipe) -> list[Table]:
    data_sets = np.array([case.data_set for case in cases])
    model_study = selection.ModelStudy(cases, recipe)
    default_scores = [score_case(case, recipe) for case in cases]

    def select_recipe(is_training: np.ndarray) -> Recipe:
        is_training = is_training | ~is_training.any()  # There may be only one data set.
        return selection.fit_trust(
            cases, default_scores, is_training, model_study.select_recipe(is_training)
        )

    recipes = {name: select_recipe(data_sets != name) for name in set(data_sets.tolist())}
    scores = [score_case(case, recipes[case.data_set]) for case in cases]
    weights, rows = selection.weigh_cases(cases), []
    baseline = weights @ [score.adapted.objective for score in default_scores]
    for component in ABLATIONS:
        variant = recipe.remove_component(component)
        objective = weights @ [score_case(case, variant).adapted.objective for case in cases]
        rows.append([f"without {component}", f"{100 * (objective - baseline):+.1f}", ""])
    changes = np.tensordot(weights, model_study.by_constant, 1)
    for name, (default, *others) in zip(selection.MODEL_CONSTANTS, changes, strict=True):
        rows.append([name, *(f"{100 * (other - default):+.1f}" for other in others)])
    fitted = asdict(select_recipe(np.ones(len(cases), dtype=bool)))
    fitted_rows = [[k, str(np.round(v, 4))] for k, v in fitted.items() if v != getattr(recipe, k)]
    return [
        _tabulate_kinds(cases, scores),
        _tabulate_tasks(cases, scores),
        Table("Change in the objective", ["Constant", "Halved or removed", "Doubled"], rows),
        Table("Fitted on all data sets", ["Constant", "Value"], fitted_rows),
    ]


def _format_cells(values: Sequence[float]) -> list[str]:
    return [f"{100 * value:.1f}" for value in values]


def _tabulate_kinds(cases: Sequence[Case], scores: Sequence[CaseScores]) -> Table:
    rows = []
    for kind in (*dict.fromkeys(case.kind for case in cases), "all"):
        selected = [s for case, s in zip(cases, scores, strict=True) if kind in (case.kind, "all")]
        values = [
            (
                s.source_only.accuracy,
                s.adapted.accuracy,
                s.source_only.balanced,
                s.adapted.balanced,
                abs(s.estimate.value - s.unflagged_accuracy),
                s.estimate.low <= s.unflagged_accuracy <= s.estimate.high,
                s.accepted_fraction,
                s.accepted_fraction * s.accepted_precision,
            )
            for s in selected
        ]
        *means, correct_fraction = np.mean(values, axis=0).tolist()
        precision = correct_fraction / means[-1] if means[-1] else 1
        loss = max(s.without_labels.accuracy - s.adapted.accuracy for s in selected)
        rows.append([kind, str(len(selected)), *_format_cells([*means, precision, max(loss, 0)])])
    header = [
        "Pool",
        "Cases",
        "Source only",
        "Default",
        "Balanced: source only",
        "Balanced: default",
    ]
    header += [
        "Estimate's error",
        "Range covers",
        "Accepted",
        "Accepted precision",
        "Worst loss by labels",
    ]
    return Table("By kind of pool", header, rows)


def _tabulate_tasks(cases: Sequence[Case], scores: Sequence[CaseScores]) -> Table:
    rows = []
    for case, s in zip(cases, scores, strict=True):
        if case.kind == "unperturbed":
            values = (
                s.source_only.accuracy,
                s.adapted.accuracy,
                *s.estimate,
                s.accepted_fraction,
                s.accepted_precision,
            )
            rows.append(
                [case.task + (", reversed" if case.is_reversed else ""), *_format_cells(values)]
            )
    header = [
        "Task",
        "Source only",
        "Default",
        "Estimate",
        "Low",
        "High",
        "Accepted",
        "Accepted precision",
    ]
    return Table("Unperturbed tasks", header, rows)
