"""Each weighted term, with its gradients, against the reference implementations."""

import math

import pytest
import torch
from torch.nn.functional import normalize

from experiments.config.resolve import resolve_config
from muvo.config import resolve_defaults
from muvo.forward import LABELLED_STREAMS, UNLABELLED_STREAMS, ModelOutput
from muvo.losses.views import sample_negative_labels
from muvo.schedules import Schedule
from muvo.step import StepContext
from muvo.terms import create_terms
from tests.muvo import reference

CLASSES, FEATURE_DIM, IMAGES = 5, 6, 9
LABELS = {"source": torch.tensor([0, 0, 1, 1, 1, 2, 3, 3, 0]), "labelled": torch.arange(9) % 5}
STEPS, WARM_UP_STEPS = 20_000, 2000


def create_loss(preset, class_count=CLASSES, **changes):
    """Return the preset's terms, and a function that creates their context."""
    options = {"method": "muvo", "preset": preset, "source": "s", "target": "t"}
    config = resolve_config(options | {f"muvo.{k}": v for k, v in changes.items()}).muvo
    config = resolve_defaults(config, class_count, STEPS)

    def create_context(outputs, labels, step, classify):
        return StepContext(
            outputs, labels, torch.tensor(step).double(), Schedule(config, STEPS), classify
        )

    return create_terms(config, class_count, FEATURE_DIM), create_context


def compute_losses(terms, context):
    return {name: loss for term in terms.values() for name, loss in term(context).items()}


class Case:
    """Class 3 has no prototype, and only classes 0 and 2 have queues."""

    def __init__(self, preset, **changes):
        torch.manual_seed(0)
        self.terms, self.create_context = create_loss(preset, **changes)
        modules = {type(module).__name__: module for module in self.terms.double().modules()}
        self.raw = torch.randn(5, IMAGES, FEATURE_DIM).double().requires_grad_()
        self.weight = (4 * torch.randn(CLASSES, FEATURE_DIM)).double().requires_grad_()
        features = normalize(self.raw, dim=2)
        self.outputs = {
            name: ModelOutput(f, self.classify(f), f.detach())
            for name, f in zip(LABELLED_STREAMS + UNLABELLED_STREAMS, features, strict=True)
        }
        self.bank = torch.randn(CLASSES).mul(2).softmax(0).double()
        self.centres = 0.1 * torch.randn(CLASSES, FEATURE_DIM).double()
        prototypes = normalize(torch.randn(CLASSES, FEATURE_DIM).double())
        prototypes[3] = 0
        self.prototypes = {c: prototypes[c] for c in (0, 1, 2, 4)}
        states = {
            "ConfidenceBank": self.bank,
            "TargetCentroids": self.centres,
            "Prototypes": prototypes,
        }
        for name in states.keys() & modules.keys():
            modules[name].values.copy_(states[name])
        queued = normalize(torch.randn(3, FEATURE_DIM).double())
        self.queues = {0: [queued[0], queued[2]], 2: [queued[1]]}
        if "SourceBank" in modules:
            modules["SourceBank"].update(queued, torch.tensor([0, 2, 0]))

    def classify(self, features):
        return features @ self.weight.T

    def compute_losses(self, step):
        torch.manual_seed(1)
        context = self.create_context(self.outputs, LABELS, step, self.classify)
        return compute_losses(self.terms, context)

    def get_logits(self, *names):
        return [self.outputs[name].logits for name in names]

    def sample_negatives(self, count, repeat):
        torch.manual_seed(1)
        return sample_negative_labels(self.outputs["weak"].logits, count, repeat)

    def compute_affinity(self):
        pairs = list(zip(self.outputs["source"].features, LABELS["source"].tolist(), strict=True))
        return (
            [reference.compute_contrastive_loss(f, y, self.prototypes, 0.3) for f, y in pairs],
            [reference.compute_cluster_loss(f, self.queues.get(y)) for f, y in pairs],
        )

    def compute_supervised(self):
        return {
            n: reference.cross_entropy(self.outputs[n].logits, LABELS[n]) / 2
            for n in LABELLED_STREAMS
        }

    def assert_losses(self, step, expected, adversarial=()):
        """The features minimise an adversarial term, and the classifier maximises it."""
        terms = self.compute_losses(step)
        assert {name for name, loss in terms.items() if loss} == expected.keys()
        for name, value in expected.items():
            sign = -1 if name in adversarial else 1
            actual, gradients = (
                torch.autograd.grad(
                    loss, [self.raw, self.weight], retain_graph=True, materialize_grads=True
                )
                for loss in (terms[name], value)
            )
            assert value > 0, name
            torch.testing.assert_close(terms[name], sign * value, msg=name)
            torch.testing.assert_close(actual, (gradients[0], sign * gradients[1]), msg=name)


@pytest.mark.parametrize("step", [500, WARM_UP_STEPS, 15_000])
def test_paper_is_equation_19(step):
    case = Case("paper", negatives=2, threshold=0.9)
    ramp = math.exp(-5 * (1 - min(step / WARM_UP_STEPS, 1)) ** 2)
    expected = case.compute_supervised() | {
        "first_debiased": reference.compute_debiased_loss(
            *case.get_logits("weak", "first"), case.bank, 0.2, 0.9
        ),
        "second_negative": reference.compute_negative_loss(
            *case.get_logits("second"), case.sample_negatives(2, False)
        ),
        "consistency": 30
        * ramp
        * reference.compute_consistency_loss(*case.get_logits("first", "second")),
    }
    if step >= WARM_UP_STEPS:
        expected["contrastive"], expected["cluster"] = map(reference.mean, case.compute_affinity())
    case.assert_losses(step, expected)


def test_released_adds_clustering_and_adapted_labels():
    case = Case("released", negatives=3, threshold=0.9)
    source, expected = case.outputs["source"], case.compute_supervised()
    soft = reference.compute_sla_loss(source.features, source.logits, case.centres)
    expected |= {
        "source": 0.7 * expected["source"] + 0.3 * soft / 2,
        "first_debiased": reference.compute_debiased_loss(
            *case.get_logits("weak", "first"), case.bank, 0.2, 0.9
        ),
        "second_negative": reference.compute_negative_loss(
            *case.get_logits("second"), case.sample_negatives(3, True)
        ),
        "consistency": 30 * reference.compute_consistency_loss(*case.get_logits("first", "second")),
        "clustering": reference.compute_clustering_loss(
            *case.get_logits("weak", "second"), case.outputs["weak"].backbone_features
        ),
    }
    expected["contrastive"], expected["cluster"] = (
        reference.average_by_class(losses, LABELS["source"], CLASSES) / 2
        for losses in case.compute_affinity()
    )
    case.assert_losses(WARM_UP_STEPS, expected, adversarial=["clustering"])


def test_cdac_uses_plain_pseudo_labels():
    case = Case("cdac")
    expected = case.compute_supervised() | {
        "first_plain": reference.compute_debiased_loss(
            *case.get_logits("weak", "first"), case.bank, 0, 0.95
        ),
        "consistency": 30 * reference.compute_consistency_loss(*case.get_logits("first", "second")),
        "clustering": reference.compute_clustering_loss(
            *case.get_logits("weak", "second"), case.outputs["weak"].backbone_features
        ),
    }
    case.assert_losses(WARM_UP_STEPS, expected, adversarial=["clustering"])


@pytest.mark.parametrize(("preset", "adversarial"), [("ent", []), ("mme", ["entropy"])])
def test_entropy_baselines(preset, adversarial):
    case = Case(preset)
    expected = case.compute_supervised() | {
        "entropy": 0.1 * reference.compute_entropy(*case.get_logits("weak"))
    }
    case.assert_losses(WARM_UP_STEPS, expected, adversarial)


def test_delayed_negatives_are_plain_pseudo_labels_during_warm_up():
    case = Case("paper", negatives_wait=True)
    plain = reference.compute_debiased_loss(*case.get_logits("weak", "second"), case.bank, 0, 0.95)
    torch.testing.assert_close(case.compute_losses(WARM_UP_STEPS - 1)["second_negative"], plain)
    assert not torch.isclose(case.compute_losses(WARM_UP_STEPS)["second_negative"], plain)


@pytest.mark.parametrize("preset", [None, "paper", "released", "mme"])
@pytest.mark.parametrize("classes", [2, 126])
@pytest.mark.parametrize("scale", [0, 1, 1e4])
def test_finite_with_bf16_extreme_logits_absent_classes_and_empty_banks(preset, classes, scale):
    torch.manual_seed(0)
    terms, create_context = create_loss(preset, classes, bank_momentum=0)
    raw = torch.randn(5, IMAGES, FEATURE_DIM, dtype=torch.bfloat16, requires_grad=True)
    weight = (scale * torch.randn(classes, FEATURE_DIM)).requires_grad_()
    labels = dict.fromkeys(LABELLED_STREAMS, torch.zeros(IMAGES, dtype=torch.long))

    def classify(features):
        with torch.autocast("cpu", torch.bfloat16):
            return (features @ weight.T).float()

    for step in (
        WARM_UP_STEPS,
        WARM_UP_STEPS + 1,
    ):  # The first meets empty banks; the second, zeros in the bank.
        features = zip(
            LABELLED_STREAMS + UNLABELLED_STREAMS, normalize(raw.float(), dim=2), strict=True
        )
        outputs = {name: ModelOutput(f, classify(f), f) for name, f in features}
        context = create_context(outputs, labels, step, classify)
        losses = compute_losses(terms, context)
        sum(losses.values()).backward()
        with torch.no_grad():
            for term in terms.values():
                term.update_state(context)
        for value in (*losses.values(), raw.grad, weight.grad, *terms.buffers()):
            assert value.isfinite().all()
