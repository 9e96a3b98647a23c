"""DANN, APE, UODAv2, DECOTA and S3D, against slow versions and their defining properties."""

import copy
import math

import pytest
import timm
import torch
from pytorch_lightning import Trainer
from torch import nn

from experiments.config.resolve import resolve_config
from muvo import DecotaModule, MuvoModule, S3dModule
from muvo.baselines import ape, decota, s3d
from muvo.forward import STREAMS, forward_streams
from muvo.losses.baselines import compute_entropy, compute_squared_mmd
from muvo.losses.views import PseudoLabels
from muvo.step import StepContext
from tests.helpers import create_small_backbone
from tests.muvo import reference

LABELS = {"source": torch.tensor([0, 1, 2, 0]), "labelled": torch.tensor([2, 2, 1, 0])}


def create_module(preset, module_type=MuvoModule, backbone=None, **changes):
    torch.manual_seed(0)
    options = {"source": "s", "target": "t", "method": "muvo", "preset": preset}
    config = resolve_config(options | {f"muvo.{k}": v for k, v in changes.items()}).muvo
    module = module_type(
        backbone or create_small_backbone(), 3, config, steps=100, feature_dim=96 if backbone else 8
    )
    module.trainer = Trainer(accelerator="cpu", logger=False)
    return module


def create_context(module, step=2):
    images = {name: torch.randn(4, 3, 12, 12) * torch.rand(4, 3, 1, 1) for name in STREAMS}
    outputs = forward_streams(module._forward_all, images, dict.fromkeys(STREAMS, True), "separate")
    arguments = torch.tensor(float(step)), module.schedule, module.head.classify, images, module
    return StepContext(outputs, LABELS, *arguments)


def compute_gradients(loss, module):
    gradients = torch.autograd.grad(
        loss, list(module.parameters()), retain_graph=True, materialize_grads=True
    )
    return torch.cat([gradient.flatten() for gradient in gradients])


def assert_same_loss(actual, expected, *scaled_modules):
    """Each module's gradient must be its factor times that of `expected`."""
    assert expected != 0
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-6)
    for module, factor in scaled_modules:
        gradients = factor * compute_gradients(expected, module)
        assert gradients.any()
        torch.testing.assert_close(
            compute_gradients(actual, module),
            gradients,
            rtol=0,
            atol=2e-3 * gradients.abs().max().item(),
        )


def compute_slow_mmd(first, second, bandwidths):
    def compute_mean_kernel(left, right):
        squares = [((a - b) ** 2).sum() for a in left for b in right]
        return reference.mean([sum((-square / h).exp() for h in bandwidths) for square in squares])

    within = compute_mean_kernel(first, first) + compute_mean_kernel(second, second)
    return within - 2 * compute_mean_kernel(first, second)


def compute_slow_kl(first, second):
    pairs = zip(first.detach().double().softmax(1), second.double().softmax(1), strict=True)
    return reference.mean([(p * (p / q).log()).sum() for p, q in pairs]).float()


def test_dann_reverses_the_backbones_gradient_by_the_ramp():
    module = create_module("dann")
    context, term = create_context(module), module.terms["domain"]
    source, target = (
        term.discriminator(context.outputs[k].backbone_features).sigmoid()
        for k in ("source", "weak")
    )
    expected = -(source.log().mean() + (1 - target).log().mean()) / 2
    assert_same_loss(
        term(context)["domain"], expected, (term, 1), (module.backbone, -math.tanh(5 * 2 / 20))
    )
    assert not compute_gradients(term(create_context(module, 0))["domain"], module.backbone).any()
    for weight in term.discriminator[-1].parameters():
        nn.init.zeros_(weight)
    assert term(context)["domain"].item() == pytest.approx(math.log(2))


def test_mmd_properties():
    first, second = torch.randn(2, 5, 4)
    assert compute_squared_mmd(first, first, ape.BANDWIDTHS).item() == pytest.approx(0, abs=1e-6)
    assert compute_squared_mmd(*torch.eye(2)[:, None], ape.BANDWIDTHS).item() == pytest.approx(
        1.805, abs=1e-3
    )
    values = [compute_squared_mmd(s * first, s * second, [1], is_relative=True) for s in (1, 30, 0)]
    assert values[0].item() == pytest.approx(values[1].item(), rel=1e-4) and values[2] == 0


def test_ape_attraction_and_exploration():
    module = create_module("ape")
    module.head.classifier.weight.data *= 4
    context = create_context(module)
    outputs, losses = context.outputs, module.terms["attraction"](context)
    labelled = [*outputs["source"].features, *outputs["labelled"].features]
    expected = 10 * compute_slow_mmd(labelled, outputs["weak"].features, (2, 8, 50, 200))
    assert_same_loss(losses["attraction"], expected, (module.backbone, 1))
    rows = [row for row in outputs["weak"].logits if reference.compute_entropy(row[None]) < 0.5]
    assert 0 < len(rows) < 4
    expected = reference.mean([-row.softmax(0).max().log() for row in rows])
    assert_same_loss(losses["exploration"], expected, (module, 1))
    nn.init.zeros_(module.head.classifier.weight)
    assert module.terms["attraction"](create_context(module))["exploration"] == 0


def test_ape_perturbation_raises_entropy_and_changes_no_state():
    module = create_module("ape")
    context = create_context(module)
    images, state = (
        torch.cat([context.images["labelled"], context.images["weak"]]),
        copy.deepcopy(module.state_dict()),
    )
    offset = ape.compute_perturbation(lambda x: module.compute_logits(images + x), 0 * images)
    torch.testing.assert_close(offset.flatten(1).norm(dim=1), torch.full((8,), 25 * 12 / 224))
    before, after = (compute_entropy(module.compute_logits(images + s * offset)) for s in (0, 0.01))
    assert after > before
    torch.manual_seed(1)
    actual = module.terms["perturbation"](context)["perturbation"]
    assert all(weight.grad is None for weight in module.parameters())
    torch.testing.assert_close(
        *({k: v for k, v in s.items() if "running" in k} for s in (state, module.state_dict()))
    )

    torch.manual_seed(1)
    noisy = (
        images + torch.stack([d / d.norm() for d in torch.randn(images.shape)]) * 12 / 224
    ).requires_grad_()
    (gradient,) = torch.autograd.grad(reference.compute_entropy(module(noisy)), noisy)
    perturbed = images + torch.stack([v / v.norm() for v in gradient]) * 25 * 12 / 224
    assert_same_loss(
        actual, 10 * compute_slow_kl(module(images), module(perturbed)) / 3, (module, 1)
    )


def test_uoda_updates():
    module = create_module("uodav2", threshold=0.4)
    context, heads = create_context(module), module.head
    losses = {name: loss for term in module.terms.values() for name, loss in term(context).items()}
    features = {name: output.backbone_features for name, output in context.outputs.items()}
    source, pool = (
        torch.cat([features[k] for k in keys])
        for keys in (("source", "strong_source"), ("weak", "first"))
    )
    assert [len(update.terms) for update in module.updates] == [1] * 4
    for index, weight in enumerate((0.75, 0.25)):
        expected = weight * reference.cross_entropy(
            heads[index](source), torch.cat([LABELS["source"]] * 2)
        )
        expected += (1 - weight) * reference.cross_entropy(
            heads[index](features["labelled"]), LABELS["labelled"]
        )
        assert_same_loss(loss := losses[f"head{index + 1}"], expected, (module, 1))
        unused = torch.autograd.grad(
            loss, list(heads[1 - index].parameters()), retain_graph=True, allow_unused=True
        )
        assert set(unused) == {None}  # A zero gradient would still apply momentum and decay.
    weak, strong = ((heads[0](features[k]) + heads[1](features[k])) / 2 for k in ("weak", "first"))
    expected = reference.compute_debiased_loss(weak, strong, torch.ones(3), 0, 0.4)
    assert_same_loss(losses["first_plain"], expected, (module, 1))
    expected = 0.1 * (
        reference.compute_entropy(heads[0](source)) - reference.compute_entropy(heads[1](pool))
    )
    assert_same_loss(
        losses["entropy"], expected, (module.backbone, -1), *((h.classifier, 1) for h in heads)
    )
    expected = 0
    for view in (features["weak"], features["first"]):
        unit = torch.pdist(torch.cat([view, source]).detach()).square().mean()
        expected += compute_slow_mmd(view, source, [unit * 2**j for j in range(-2, 3)])
        expected += ((view.mean(0) - source.mean(0)) ** 2).sum()
    assert_same_loss(losses["mmd"], 0.1 * expected / 2, (module.backbone, 1))


def test_decota_networks_teach_each_other():
    module = create_module("decota", DecotaModule)
    networks = [nn.Sequential(module.backbone[i], module.head[i]) for i in range(2)]
    nn.init.zeros_(module.head[0].classifier.weight)  # Only network 1 is confident.
    images = {name: torch.randn(4, 3, 12, 12) * torch.rand(4, 3, 1, 1) for name in STREAMS}
    module.head[1].classifier.weight.data *= 4
    losses = module.compute_co_training_losses(images, LABELS, torch.tensor(0.3))
    assert losses["source_mixup"] == 0
    probabilities = networks[1](images["weak"]).softmax(1)
    mixed = networks[0](0.3 * images["labelled"] + 0.7 * images["weak"]).log_softmax(1)
    rows = zip(mixed, LABELS["labelled"], probabilities, strict=True)
    expected = reference.mean(
        [-0.3 * q[y] - 0.7 * q[p.argmax()] for q, y, p in rows if p.max() >= 0.5]
    )
    assert_same_loss(losses["labelled_mixup"], expected, (networks[0], 1))
    assert not compute_gradients(losses["labelled"] + losses["labelled_mixup"], networks[1]).any()
    assert not compute_gradients(losses["source"] + losses["source_mixup"], networks[0]).any()
    expected = sum(network(images["weak"]).softmax(1) for network in networks) / 2
    torch.testing.assert_close(module(images["weak"]).exp(), expected)
    targets, labelled = (
        PseudoLabels(LABELS["source"], torch.ones(4, dtype=torch.bool)),
        (images["labelled"], LABELS["labelled"]),
    )
    unmixed = decota.compute_mixup_loss(
        networks[1], labelled, images["weak"], targets, torch.tensor(1.0)
    )
    torch.testing.assert_close(
        unmixed, reference.cross_entropy(networks[1](labelled[0]), labelled[1])
    )


def test_s3d_losses():
    module = create_module("s3d", S3dModule, timm.create_model("test_resnet", num_classes=0))
    network, (teachers, students) = (
        module.backbone,
        torch.randn(2, 4, 3, 64, 64) + torch.randn(2, 4, 3, 1, 1),
    )
    weights, mask = torch.rand(4, 4), torch.tensor([True, True, False, True])
    teacher, assistant = (
        network.maxpool(network.act1(network.bn1(network.conv1(x)))) for x in (teachers, students)
    )
    styles = []
    for name, row in zip(s3d.STAGE_NAMES, weights, strict=True):
        teacher, maps = (getattr(network, name)(x).detach() for x in (teacher, assistant))
        styles.append(s3d.compute_style(teacher))
        assistant = torch.empty_like(maps)
        for i, b in enumerate(row):
            (mean, std), (teacher_mean, teacher_std) = (
                (x[i].mean((1, 2), True), (x[i].var((1, 2), keepdim=True) + 1e-6).sqrt())
                for x in (maps, teacher)
            )
            assistant[i] = (
                (b * teacher_std + (1 - b) * std) * (maps[i] - mean) / std
                + b * teacher_mean
                + (1 - b) * mean
            )
    assistant, logits = module.head(assistant.mean((2, 3)))[mask], module(students)[mask]
    losses = module.compute_student_losses(students, mask, styles, weights)
    assert_same_loss(
        losses["distillation"], 16 * compute_slow_kl(assistant / 4, logits / 4), (module, 1)
    )
    expected = reference.mean([-p.max().item() * p.max().log() for p in logits.softmax(1)])
    assert_same_loss(losses["students"], expected, (module, 1))
    assert (
        module.compute_student_losses(students, mask, styles, 0 * weights)["distillation"].abs()
        < 1e-4
    )
    restyled = s3d.transfer_style(maps, styles[-1], torch.ones(4))
    torch.testing.assert_close(restyled.mean((2, 3)), teacher.mean((2, 3)))


def test_s3d_students_have_their_teachers_class():
    students = s3d.StudentSet()
    students.update(
        torch.tensor([[5.0, 0, 0], [0, 4, 0], [0, 0, 1], [0.5, 0, 0], [0, 6, 0]]), 0.95, True
    )
    assert students.labels.tolist() == [0, 1, -1, -1, 1]
    indices, mask = students.sample(torch.tensor([0, 1, 2] * 20))
    assert mask.tolist() == [True, True, False] * 20
    assert set(indices[::3].tolist()) == {0} and set(indices[1::3].tolist()) == {1, 4}
    weights = [s3d.get_distillation_weight(step / 100) for step in range(101)]
    assert weights == sorted(weights) and (weights[0], weights[-1]) == pytest.approx((0.9, 1))
