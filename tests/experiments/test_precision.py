import copy
import time

import pytest
import timm
import torch
import yaml
from safetensors.torch import save_file
from torch import nn

from datamodules.concurrency import map_batches_per_core
from experiments import hardware
from experiments.cli.main import main
from experiments.config.backbones import BackboneSpec
from experiments.deploy.predict import predict
from experiments.models import precision
from experiments.models.backbones import create_backbone
from experiments.models.encoders import swap_stem_relu_and_pool
from experiments.models.int8 import Int8Linear
from experiments.runner import inputs
from tests.cli import TINY_AUTO, TINY_MUVO, read_usage_error, run_adapt
from tests.helpers import read_csv

needs_int8 = pytest.mark.skipif(not hardware.has_fast_int8(), reason="needs an x86 CPU with AVX2")
WIDE = "vit_tiny_patch16_224"  # The other test networks are too narrow to be quantised.


@needs_int8
@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_int8_error_is_bounded_per_token(bias):
    torch.manual_seed(0)
    layer, tokens = nn.Linear(256, 192, bias), torch.randn(2, 5, 256)
    # After the rotation these two give the largest possible products.
    constant = (torch.ones(4, 64) @ Int8Linear(layer)._rotation).flatten()
    layer.weight[0], tokens[0, 0] = 0.06 * constant, 9 * constant + tokens[0, 0] / 10
    tokens[0, 1] *= 1e4
    layer.weight[1:, 7], tokens[0, 2, 7] = layer.weight[1:, 7] / 10, 30  # An outlier channel.
    exact, quantised = layer(tokens), Int8Linear(layer)
    errors = (quantised(tokens) - exact).norm(dim=2) / exact.norm(dim=2)
    assert 1e-3 < errors.max() < 0.04
    assert torch.equal(quantised(tokens[1]), quantised(tokens)[1])


@needs_int8
def test_int8_is_chosen_only_for_checked_backbones_and_predict_follows(
    dataset, tmp_path, monkeypatch
):
    def get_selected_precision(run, backbone):
        options = ("--precision=auto", f"--backbone={backbone}")
        assert run_adapt(dataset, run, *options, method=TINY_AUTO) == 0
        return yaml.safe_load((run / "config.yaml").read_text())["precision"]

    monkeypatch.setattr(precision, "load_timings", lambda _: {"32": 2, "int8": 1})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(inputs, "INT8_VALIDATED_BACKBONES", {WIDE})
    assert get_selected_precision(tmp_path / "other", f"{WIDE},test_resnet") == "32"
    assert get_selected_precision(tmp_path / "run", WIDE) == "int8"
    automatic, requested, exact = (
        list(predict(tmp_path / "run", dataset / "target", p)) for p in ("auto", "int8", "32")
    )
    assert automatic == requested != exact
    stored = [float(row["confidence"]) for row in read_csv(tmp_path / "run/labels.csv")]
    for predictions in (automatic, exact):
        assert [prediction.confidence for prediction in predictions] == pytest.approx(
            stored, abs=0.05
        )


def test_int8_is_refused_for_a_network_that_is_trained(peer_review_run, tmp_path, capsys):
    data, run = peer_review_run
    assert "only for --method auto" in read_usage_error(
        run_adapt(data, tmp_path, "--precision=int8"), capsys
    )
    status = main(["predict", str(run), str(data), f"--out={tmp_path}/a.csv", "--precision=int8"])
    assert "only for runs with frozen" in read_usage_error(status, capsys)


@pytest.mark.parametrize("method", [TINY_AUTO, (*TINY_MUVO, "--preset=released", "--steps=2")])
def test_with_fast_bf16_each_convolution_is_in_it_and_channels_last(
    dataset, tmp_path, monkeypatch, method
):
    def record_layout(layer, arguments, output):
        if isinstance(layer, nn.Conv2d):
            outputs.add(
                (output.dtype, arguments[0].is_contiguous(memory_format=torch.channels_last))
            )

    outputs = set()
    monkeypatch.setattr(precision, "load_timings", lambda _: {"32": 2, "bf16": 1})
    monkeypatch.setenv("RESHIFT_CACHE", str(tmp_path / "cold"))
    with nn.modules.module.register_module_forward_hook(record_layout):
        options = ["--precision=auto"]
        assert run_adapt(dataset, tmp_path / "run", *options, method=method) == 0
    assert outputs == {(torch.bfloat16, True)}


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_resnet"])
def test_skipping_random_weights_leaves_none_unloaded(tmp_path, name):
    original, images = timm.create_model(name).eval(), torch.rand(2, 3, 160, 160)
    save_file(original.state_dict(), tmp_path / "own.safetensors")
    loaded = create_backbone(BackboneSpec(name, 160), tmp_path / "own.safetensors").eval()
    assert torch.equal(loaded.forward_features(images), original.forward_features(images))


def test_batches_run_single_threaded_and_return_in_order():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        actual = map_batches_per_core(
            lambda n: (n, torch.get_num_threads()), range(20), torch.device("cpu")
        )
        assert list(actual) == [(n, 1) for n in range(20)]
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(("name", "swapped"), [("resnet10t", True), ("resnetblur18", False)])
def test_pooling_first_changes_no_output_gradient_or_key(name, swapped):
    torch.manual_seed(0)
    original, images = timm.create_model(name, zero_init_last=False), torch.randn(3, 3, 48, 48)
    changed = copy.deepcopy(original)
    swap_stem_relu_and_pool(changed)
    assert isinstance(changed.act1, nn.MaxPool2d) == swapped
    assert list(changed.state_dict()) == list(original.state_dict())
    outputs = [network(images) for network in (original, changed)]
    assert torch.equal(*outputs)
    sum(outputs).square().sum().backward()
    for before, after in zip(original.parameters(), changed.parameters(), strict=True):
        assert torch.equal(before.grad, after.grad)


@pytest.mark.parametrize(
    ("costs", "expected"),
    [
        ({"32": 10, "bf16": 19, "int8": 6, "int8-bf16": 7}, "int8"),  # bf16 without AMX
        ({"32": 10, "bf16": 2, "int8": 6, "int8-bf16": 1.9}, "bf16"),
        ({"32": 10, "bf16": 4, "int8": 6, "int8-bf16": 3}, "int8-bf16"),
        ({"32": 10, "bf16": 90, "int8": 11, "int8-bf16": 40}, "32"),
    ],
)
def test_the_fastest_kernel_is_measured_once(monkeypatch, tmp_path, costs, expected):
    durations = []
    kernels = {name: lambda cost=cost: durations.append(cost) for name, cost in costs.items()}
    monkeypatch.setenv("RESHIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(time, "thread_time", lambda: sum(durations))
    monkeypatch.setattr(precision, "create_inference_kernels", lambda: kernels)
    assert precision.select_precision("auto", "cpu", "inference", allow_int8=True) == expected
    assert costs[expected] <= 1.1 * min(costs.values())
    call_count = len(durations)
    assert precision.select_precision("auto", "cpu", "inference") == min(
        ("32", "bf16"), key=costs.get
    )
    assert len(durations) == call_count


@pytest.mark.parametrize("workload", ["inference", "training"])
def test_real_kernels_are_timed_without_side_effects(workload):
    state = torch.get_rng_state(), torch.get_num_threads()
    seconds = precision.measure_kernels(workload)
    assert min(seconds.values()) > 0 and "32" in seconds
    assert torch.equal(state[0], torch.get_rng_state()) and state[1] == torch.get_num_threads()


@needs_int8
@torch.no_grad()
def test_int8_with_bf16_stays_close_to_float32():
    torch.manual_seed(0)
    network, images = (
        timm.create_model(WIDE, img_size=32, depth=3).eval(),
        torch.randn(3, 3, 32, 32),
    )
    expected = network.forward_features(images)
    precision.cast_frozen_network(network, "int8-bf16", torch.device("cpu"))
    actual = network.forward_features(images.bfloat16())
    assert isinstance(network.blocks[1].mlp.fc1, Int8Linear) and actual.dtype == torch.bfloat16
    assert (actual - expected).norm() < 0.03 * expected.norm()
