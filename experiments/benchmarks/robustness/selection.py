"""Choose a recipe's constants on a subset of the cases."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from experiments.benchmarks.robustness.cases import Case
from experiments.benchmarks.robustness.scoring import CaseScores, measure_accuracies
from peerreview.recipe import Recipe
from peerreview.transduction import trust
from peerreview.transduction.inference import infer_posterior
from peerreview.transduction.shift import estimate_shift_fraction, measure_shift_signals
from peerreview.transduction.signals import correct_for_chance
from peerreview.transduction.source_model import SourceModel, fit_source_model

MODEL_CONSTANTS = (
    "ridge_penalty",
    "source_weight",
    "name_weight",
    "prototype_weight",
    "prototype_prior_count",
    "graph_weight",
)
FACTORS = (1, 0.5, 2)  # The candidates for each constant, relative to its default.
SHIFT_FRACTIONS = np.linspace(0, 1, 5)
SHIFT_PENALTY = 1e-4
COVERAGE = 0.88


def weigh_cases(cases: Sequence[Case]) -> np.ndarray:
    """The unperturbed cases have half of the weight, and each perturbation an equal part."""
    kinds = [case.kind for case in cases]
    totals = {kind: len(set(kinds)) - 1 if kind == "unperturbed" else 1 for kind in set(kinds)}
    weights = np.array([max(totals[kind], 1) / kinds.count(kind) for kind in kinds])
    return weights / weights.sum()


def _score_variant(
    case: Case, model: SourceModel, recipe: Recipe, shift_fraction: float, variant: Recipe
) -> float:
    """`model` was fitted under `recipe`."""
    if variant.ridge_penalty != recipe.ridge_penalty:
        model = fit_source_model(case.evidence, variant)
    labels = infer_posterior(case.evidence, model, shift_fraction, variant).labels
    return measure_accuracies(case, labels).objective


class ModelStudy:
    """Each case's objective under each candidate value, and under each shift fraction."""

    def __init__(self, cases: Sequence[Case], recipe: Recipe) -> None:
        self.recipe, self.weights = recipe, weigh_cases(cases)
        signals, by_fraction, by_constant = [], [], []
        for case in cases:
            model = fit_source_model(case.evidence, recipe)
            signals.append(measure_shift_signals(case.evidence, model, recipe))
            fraction = estimate_shift_fraction(signals[-1], recipe)
            score = partial(_score_variant, case, model, recipe)
            by_fraction.append([score(value, recipe) for value in SHIFT_FRACTIONS.tolist()])
            default = score(fraction, recipe)
            by_constant.append(
                [
                    [default, *(score(fraction, self._scale(name, f)) for f in FACTORS[1:])]
                    for name in MODEL_CONSTANTS
                ]
            )
        self.signals = np.column_stack([signals, np.ones(len(cases))])
        self.by_constant = np.array(by_constant)  # (cases, constants, factors)
        self.parabolas = np.polyfit(SHIFT_FRACTIONS, np.transpose(by_fraction), 2)

    def _scale(self, name: str, factor: float) -> Recipe:
        return replace(self.recipe, **{name: factor * getattr(self.recipe, name)})

    def select_recipe(self, is_training: np.ndarray) -> Recipe:
        """Changes to several constants need not add up, so only the best one is made."""
        weights, deviations = self.weights * is_training, self.signals[:, :-1].std(axis=0)
        objectives = np.tensordot(weights, self.by_constant, 1)
        constant, factor = np.unravel_index(objectives.argmax(), objectives.shape)

        def compute_loss(parameters: np.ndarray) -> float:
            objective = weights @ np.polyval(self.parabolas, expit(self.signals @ parameters))
            return 100 * (SHIFT_PENALTY * np.square(parameters[:-1] * deviations).sum() - objective)

        *coefficients, intercept = minimize(
            compute_loss, np.zeros(self.signals.shape[1])
        ).x.tolist()
        recipe = self._scale(MODEL_CONSTANTS[constant], FACTORS[factor])
        return replace(recipe, shift_intercept=intercept, shift_coefficients=tuple(coefficients))


def fit_trust(
    cases: Sequence[Case], scores: Sequence[CaseScores], is_training: np.ndarray, recipe: Recipe
) -> Recipe:
    """Fit the estimate by logistic regression, and its range to `COVERAGE` of the cases."""
    indices = [i for i, case in enumerate(cases) if is_training[i] and not case.labelled_count]
    signals = [scores[i].signals for i in indices]
    accuracies = [scores[i].unflagged_accuracy for i in indices]
    class_counts = [cases[i].evidence.class_count for i in indices]
    targets = np.array(list(map(correct_for_chance, accuracies, class_counts)))
    weights = len(cases) * weigh_cases(cases)[indices]
    model = LogisticRegression(C=10).fit(
        np.concatenate([signals, signals]),
        np.repeat([1, 0], len(signals)),
        sample_weight=np.concatenate([weights * targets, weights * (1 - targets)]),
    )
    recipe = replace(
        recipe,
        accuracy_intercept=float(model.intercept_[0]),
        accuracy_coefficients=tuple(model.coef_[0].tolist()),
    )
    estimates = list(map(partial(trust.predict_accuracy, recipe=recipe), signals, class_counts))
    log_odds = logit(np.clip([estimates, accuracies], 1e-3, trust.MAX_ESTIMATE))
    margin = np.quantile(abs(log_odds[0] - log_odds[1]), COVERAGE)
    return replace(recipe, accuracy_margin=float(margin))
