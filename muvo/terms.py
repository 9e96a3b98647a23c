"""The weighted terms of Eq. 19, and those of ENT, MME, CDAC and SLA."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from muvo.banks import ConfidenceBank, Prototypes, SourceBank, TargetCentroids
from muvo.baselines import ape, dann, uoda
from muvo.config import MuvoConfig
from muvo.losses import affinity, baselines, views
from muvo.step import Losses, LossTerm, StepContext

ENTROPY_WEIGHT = 0.1


class SupervisedTerm(LossTerm):
    """Eq. 4, averaged over the streams as in the released code. `centroids` enables SLA."""

    def __init__(self, centroids: TargetCentroids | None) -> None:
        super().__init__()
        self.streams, self.centroids = {"source": True, "labelled": True}, centroids

    def forward(self, context: StepContext) -> Losses:
        outputs = context.outputs
        losses = {k: cross_entropy(outputs[k].logits, y) for k, y in context.labels.items()}
        if self.centroids:
            source, is_active = (
                outputs["source"],
                context.schedule.is_warm_up_complete(context.step),
            )
            soft_labels = baselines.compute_sla_soft_labels(source.features, self.centroids.values)
            soft_loss = cross_entropy(source.logits, soft_labels)
            losses["source"] = losses["source"].lerp(
                soft_loss, context.config.source_adaptation * is_active
            )
        return {name: loss / len(losses) for name, loss in losses.items()}


class AffinityTerm(LossTerm):
    """Eq. 14 to 18: pull source features toward the target prototypes and the source bank."""

    def __init__(self, class_count: int, feature_dim: int, bank_size: int) -> None:
        super().__init__()
        self.streams, self.state_streams = {"source": True}, ("weak",)
        self.prototypes = Prototypes(class_count, feature_dim)
        self.bank = SourceBank(class_count, feature_dim, bank_size)

    def forward(self, context: StepContext) -> Losses:
        config, prototypes = context.config, self.prototypes.values
        weight = config.affinity_weight * context.schedule.is_warm_up_complete(context.step)
        features, labels = context.outputs["source"].features, context.labels["source"]

        def reduce_losses(losses: Tensor) -> Tensor:
            if config.affinity_mean == "images":
                return weight * losses.mean()
            mean = affinity.average_over_classes(losses, labels, len(prototypes))
            return weight * (mean / 2)  # Halved with the source loss, as released.

        inputs = features, labels, prototypes, config.temperature
        contrast = affinity.compute_contrastive_losses(*inputs)
        cluster = affinity.compute_cluster_losses(features, *self.bank.get_sums_and_sizes(labels))
        return {"contrastive": reduce_losses(contrast), "cluster": reduce_losses(cluster)}

    def update_state(self, context: StepContext) -> None:
        config, weak, source = context.config, context.outputs["weak"], context.outputs["source"]
        labels, mask = views.compute_pseudo_labels(weak.logits, config.threshold)
        momentum = config.prototype_momentum
        self.prototypes.update(weak.features, labels.where(mask, -1), momentum, context.step)
        labels = context.labels["source"]
        inputs = source.features, source.logits, labels, self.prototypes.values
        mask = affinity.select_reliable_features(*inputs, config.threshold)
        mask &= context.schedule.should_update_bank(context.step)
        self.bank.update(source.features, labels.where(mask, -1))


class PseudoLabelTerm(LossTerm):
    """Train a strong view on the weak view's confident predictions, as in FixMatch."""

    kind = "plain"

    def __init__(self, view: str, class_count: int) -> None:
        super().__init__()
        self.view, self.streams = view, {"weak": False, view: True}

    def forward(self, context: StepContext) -> Losses:
        if self.view not in context.outputs:  # A DataModule may omit the pool during warm-up.
            return {}
        loss = self.compute_loss(context.outputs[self.view].logits, context)
        return {f"{self.view}_{self.kind}": loss}

    def compute_loss(self, logits: Tensor, context: StepContext) -> Tensor:
        return views.compute_pseudo_label_loss(logits, self.compute_pseudo_labels(context))

    def compute_pseudo_labels(self, context: StepContext) -> views.PseudoLabels:
        return views.compute_pseudo_labels(context.outputs["weak"].logits, context.config.threshold)


class DebiasedTerm(PseudoLabelTerm):
    """Eq. 5 to 9: pseudo-labels with logit adjustment by the confidence bank."""

    kind = "debiased"

    def __init__(self, view: str, class_count: int) -> None:
        super().__init__(view, class_count)
        self.confidence = ConfidenceBank(class_count)

    def compute_loss(self, logits: Tensor, context: StepContext) -> Tensor:
        logits = views.adjust_logits(logits, self.confidence.values, context.config.debiasing)
        return super().compute_loss(logits, context)

    def compute_pseudo_labels(self, context: StepContext) -> views.PseudoLabels:
        config, logits = context.config, context.outputs["weak"].logits
        logits = views.adjust_logits(logits, self.confidence.values, -config.debiasing)
        return views.compute_pseudo_labels(logits, config.threshold)

    def update_state(self, context: StepContext) -> None:
        if "weak" in context.outputs:
            probabilities = context.outputs["weak"].logits.softmax(dim=1)
            self.confidence.update(probabilities, context.config.bank_momentum)


class NegativeTerm(PseudoLabelTerm):
    """Eq. 10 to 12: negative learning on classes other than the predicted one."""

    kind = "negative"

    def compute_loss(self, logits: Tensor, context: StepContext) -> Tensor:
        config, weak = context.config, context.outputs["weak"]
        mask = views.sample_negative_labels(weak.logits, config.negatives, config.negatives_repeat)
        loss = config.negative_weight * views.compute_negative_loss(logits, mask)
        if config.negatives_wait:
            is_active = context.schedule.is_warm_up_complete(context.step)
            return loss.where(is_active, super().compute_loss(logits, context))
        return loss


class ConsistencyTerm(LossTerm):
    """Eq. 13: the two strong views agree."""

    streams = {"first": True, "second": True}

    def forward(self, context: StepContext) -> Losses:
        weight = context.config.consistency_weight * context.schedule.get_ramp_weight(context.step)
        first, second = (context.outputs[view].logits for view in self.streams)
        return {"consistency": weight * views.compute_consistency_loss(first, second)}


class ClusteringTerm(LossTerm):
    """CDAC's adversarial adaptive clustering."""

    streams = {"weak": True, "second": True}

    def forward(self, context: StepContext) -> Losses:
        targets = baselines.compute_pairwise_targets(context.outputs["weak"].backbone_features)
        weak, strong = (compute_adversarial_logits(context, view) for view in self.streams)
        loss = baselines.compute_clustering_loss(weak, strong, targets)
        return {"clustering": -context.config.clustering_weight * loss}


class EntropyTerm(LossTerm):
    """ENT's entropy minimisation, or MME's minimax entropy."""

    streams = {"weak": True}

    def forward(self, context: StepContext) -> Losses:
        sign, logits = 1, context.outputs["weak"].logits
        if context.config.entropy == "minimax":
            sign, logits = -1, compute_adversarial_logits(context, "weak")
        return {"entropy": sign * ENTROPY_WEIGHT * baselines.compute_entropy(logits)}


def compute_adversarial_logits(context: StepContext, stream: str) -> Tensor:
    """With a negated loss of these, the backbone minimises it and the classifier maximises it."""
    return context.classify(baselines.reverse_gradient(context.outputs[stream].features))


def create_terms(
    config: MuvoConfig, class_count: int, feature_dim: int, backbone_dim: int | None = None
) -> nn.ModuleDict:
    """Create the terms that a resolved `config` enables. The keys are part of the checkpoint."""
    centroids = TargetCentroids(class_count, feature_dim) if config.source_adaptation else None
    terms = nn.ModuleDict({"supervised": SupervisedTerm(centroids)})
    if config.baseline == "uodav2":
        terms = nn.ModuleDict(uoda.create_terms())
    elif config.baseline == "ape":
        terms.update({"attraction": ape.AttractionTerm(), "perturbation": ape.PerturbationTerm()})
    elif config.baseline == "dann":
        terms["domain"] = dann.DomainTerm(backbone_dim)
    if config.affinity_weight and config.bank_size:
        terms["affinity"] = AffinityTerm(class_count, feature_dim, config.bank_size)
    view_terms = {term.kind: term for term in (PseudoLabelTerm, DebiasedTerm, NegativeTerm)}
    for view, kind in (("first", config.first_view), ("second", config.second_view)):
        if kind != "none":
            terms[view] = view_terms[kind](view, class_count)
    if config.consistency_weight:
        terms["consistency"] = ConsistencyTerm()
    if config.clustering_weight:
        terms["clustering"] = ClusteringTerm()
    if config.entropy != "none":
        terms["entropy"] = EntropyTerm()
    return terms
