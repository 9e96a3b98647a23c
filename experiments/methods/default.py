"""The default method's stages, in order."""

from experiments.methods.linear_probe import LinearProbeStage, create_recipe
from experiments.methods.network_tuning import NetworkTuningStage
from experiments.training.stage import StageResult, StageRunner

MIN_IMAGES_PER_DOMAIN = 200


def run_default_method(runner: StageRunner) -> StageResult:
    frozen = runner.fit_stage(LinearProbeStage, index=0, previous=None)
    if not _should_fine_tune(runner, frozen):
        return frozen
    tuned = runner.fit_stage(NetworkTuningStage, index=1, previous=frozen)
    return runner.fit_stage(LinearProbeStage, index=2, previous=tuned)


def _should_fine_tune(runner: StageRunner, frozen: StageResult) -> bool:
    config, adaptation = runner.config, frozen.adaptation
    if adaptation is None or frozen.review is None or not len(adaptation.evidence.source):
        return False
    if config.fine_tune != "auto":
        return config.fine_tune == "true"
    counts = len(adaptation.evidence.source), len(adaptation.evidence.target)
    return (
        config.pretrained
        and frozen.review.acceptance_threshold is not None  # The baselines do not fine-tune.
        and min(counts) >= MIN_IMAGES_PER_DOMAIN
        and adaptation.estimate.value < create_recipe(config).sufficient_accuracy
    )
