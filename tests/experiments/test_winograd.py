from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from experiments.models import winograd
from tests.helpers import HYPOTHESIS_SETTINGS


def compute_with_gradients(function, inputs, weights):
    outputs = function(inputs.requires_grad_())
    grad_output = torch.arange(outputs.numel(), dtype=outputs.dtype).sin().view(outputs.shape)
    return outputs, *torch.autograd.grad(outputs, [inputs, *weights], grad_output)


def assert_close(actual_values, expected_values):
    for actual, expected in zip(actual_values, expected_values, strict=True):
        assert actual.shape == expected.shape
        assert (actual - expected).norm() <= 1e-4 * expected.norm()


@HYPOTHESIS_SETTINGS
@given(st.integers(1, 30), *[st.integers(2, 21)] * 2, *[st.integers(1, 5)] * 2)
def test_it_equals_the_direct_convolution(count, height, width, channels, filters):
    torch.manual_seed(0)
    images = torch.randn(count, channels, height, width)
    weight = torch.randn(filters, channels, 3, 3, requires_grad=True)

    def convolve(images):
        return winograd.WinogradConvFunction.apply(images.movedim(1, -1), weight).movedim(-1, 1)

    def convolve_directly(images):
        return torch.conv2d(images.double(), weight.double(), padding=1)

    assert_close(
        *(
            compute_with_gradients(function, images, [weight])
            for function in (convolve, convolve_directly)
        )
    )


@pytest.mark.parametrize("size", [8, 7])
def test_conversion_preserves_outputs_gradients_and_keys(size):
    torch.manual_seed(0)
    unsupported = [{"groups": 2}, {"padding_mode": "reflect"}, {"dilation": 2}, {"stride": 2}]
    layers = [nn.Conv2d(64, 64, 3, padding=1, **options) for options in [{}, *unsupported]]
    original = nn.Sequential(nn.Conv2d(64, 64, 3, 1, 1, bias=False), nn.ELU(inplace=True), *layers)
    converted = deepcopy(original)
    winograd.use_winograd(converted)
    assert [
        index for index, m in enumerate(converted) if isinstance(m, winograd.WinogradConv2d)
    ] == [0, 2]
    assert converted.state_dict().keys() == original.state_dict().keys()
    images = torch.randn(8, 64, size, size)
    assert not torch.equal(converted(images), original(images))
    assert_close(
        *(compute_with_gradients(net, images, net.parameters()) for net in (converted, original))
    )
