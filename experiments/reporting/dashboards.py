"""A wandb workspace for each method."""

import os
from typing import Any

from datamodules.errors import InputError
from experiments.config.methods import METHODS

# Sections of line plots: for each plot, its title and its keys.
Sections = dict[str, dict[str, list[str]]]

TRAINING_PLOTS = {"Loss": ["train/loss"], "Test": ["test/accuracy", "test/balanced_accuracy"]}
REVIEW_PLOTS = {"Labels by round": ["review/confident", "review/accepted", "review/open"]}
REVIEW_PLOTS["Class balance of accepted labels"] = ["review/class_balance"]
MUVO_TERMS = ["source", "labelled", "first_debiased", "second_negative", "consistency"]
MUVO_TERMS += ["contrastive", "cluster", "clustering"]
MUVO_SECTIONS: Sections = {
    "Loss terms": {term: [f"train/{term}"] for term in MUVO_TERMS},
    "Pseudo-labels": {key: [f"train/{key}"] for key in ("confident_share", "class_balance")},
}
RESULTS = ["result/accuracy", "result/balanced_accuracy", "result/seconds"]


def build_workspace(method: str, entity: str, project: str) -> Any:
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2 as panels

    def create_line_plot(title: str, keys: list[str]) -> Any:
        x_key = "round" if keys[0].startswith("review/") else "step"
        return panels.LinePlot(title=title, x=x_key, y=[*keys])

    spec = METHODS[method]
    results = RESULTS + ["result/estimated_accuracy"] * spec.freezes_backbone
    curves = {"Training": TRAINING_PLOTS}
    if spec.uses_pool:
        curves |= {"Review": REVIEW_PLOTS} if spec.has_rounds else MUVO_SECTIONS
    sections = {k: [create_line_plot(*plot) for plot in v.items()] for k, v in curves.items()}
    sections["Embeddings"] = [panels.MediaBrowser(media_keys=["embedding"])]
    sections["Benchmarks"] = [panels.BarPlot(title=key, metrics=[key]) for key in results]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=f"reshift {method}",
        sections=[workspaces.Section(n, panels=p, is_open=True) for n, p in sections.items()],
        # The table of runs is then a benchmark's table: variants by task, with means over seeds.
        runset_settings=workspaces.RunsetSettings(
            filters=f"Config('method') == '{method}'",
            groupby=[workspaces.Config(name) for name in ("group", "name", "task")],
            pinned_columns=[f"summary:{key}" for key in results],
        ),
    )


def save_dashboards(entity: str, project: str) -> dict[str, str]:
    """Return each workspace's URL."""
    workspaces = {
        method: build_workspace(method, entity, project)
        for method, spec in METHODS.items()
        if spec.trains
    }
    try:
        return {method: workspace.save().url for method, workspace in workspaces.items()}
    except Exception as error:  # wandb's errors and its transports' share no base class.
        raise InputError(
            f"wandb rejected the dashboards: {str(error).rstrip('.')}. Check `wandb login`, "
            f"and that the project {entity}/{project} exists."
        ) from None
