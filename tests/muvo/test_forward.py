import copy

import pytest
import timm
import torch

from muvo.forward import LABELLED_STREAMS, UNLABELLED_STREAMS, forward_streams

STREAMS = LABELLED_STREAMS + UNLABELLED_STREAMS
ALL_GRADIENTS = dict.fromkeys(STREAMS, True)
IMAGES = {name: torch.full((2, 1, 1, 1), float(i)) for i, name in enumerate(STREAMS, 1)}


class Network(torch.nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone

    def forward(self, images):
        return images, self.backbone(images), images


def compute_running_mean(images, streams, mode):
    layer = torch.nn.BatchNorm2d(1, momentum=0.5)
    outputs = forward_streams(Network(layer), images, dict.fromkeys(streams, True), mode)
    assert all(torch.equal(outputs[name].features, images[name]) for name in outputs)
    return layer.running_mean.item()


@pytest.mark.parametrize(
    ("mode", "running_mean"),
    [("separate", 4.03125), ("labelled-joined", 3.96875), ("joined", 1.5), ("by-domain", 1.75)],
)
def test_batch_norm_running_mean_by_mode(mode, running_mean):
    assert compute_running_mean(IMAGES, STREAMS, mode) == running_mean


def test_the_source_sets_the_statistics_only_when_it_is_alone():
    source = {"source": IMAGES["source"]}
    assert compute_running_mean(source, LABELLED_STREAMS, "by-domain") == 0.5
    assert (
        compute_running_mean(source | {"weak": IMAGES["weak"]}, LABELLED_STREAMS, "by-domain") == 0
    )


@pytest.mark.parametrize(
    ("name", "mode", "groups"),
    [
        ("test_resnet", "separate", [[name] for name in STREAMS]),
        ("test_resnet", "labelled-joined", [LABELLED_STREAMS, ["weak"], ["first"], ["second"]]),
        ("test_efficientnet", "by-domain", [STREAMS[:1], STREAMS[1:]]),  # Joined to activations.
        ("test_nfnet", "by-domain", [STREAMS[:1], STREAMS[1:]]),  # BatchNorm of the weights.
        ("levit_128s", "by-domain", [STREAMS[:1], STREAMS[1:]]),  # BatchNorm of tokens.
    ],
)
def test_outputs_and_gradients_equal_those_of_a_pass_for_each_group(name, mode, groups):
    torch.manual_seed(0)
    options = {"img_size": 64} if name.startswith("levit") else {}
    reference = timm.create_model(name, num_classes=4, **options).double()
    for weight in reference.parameters():
        weight.data += 0.1 * torch.randn_like(weight)  # Some branches start at zero.
    grouped = copy.deepcopy(reference)
    images = {s: torch.randn(6 + i, 3, 64, 64).double() + i for i, s in enumerate(STREAMS)}
    expected = torch.cat([reference(torch.cat([images[s] for s in group])) for group in groups])
    outputs = forward_streams(Network(grouped), images, ALL_GRADIENTS, mode)
    actual = torch.cat([outputs[stream].logits for stream in STREAMS])
    torch.testing.assert_close(actual, expected)
    (actual.sin().sum() + expected.sin().sum()).backward()
    torch.testing.assert_close(
        *([w.grad for w in net.parameters()] for net in (grouped, reference))
    )


def test_a_compiled_network_keeps_its_groups_in_one_graph():
    layer = torch.nn.Sequential(torch.nn.BatchNorm2d(1, momentum=0.5))
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    forward_streams(Network(compiled), IMAGES, ALL_GRADIENTS, "by-domain")
    assert layer[0].running_mean.item() == 1.75


def test_a_weak_view_that_no_loss_trains_on_keeps_no_graph():
    outputs = forward_streams(
        Network(torch.nn.BatchNorm2d(1)), IMAGES, ALL_GRADIENTS | {"weak": False}, "separate"
    )
    assert {name for name in STREAMS if not outputs[name].logits.requires_grad} == {"weak"}
