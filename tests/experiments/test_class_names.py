"""A tiny vision-language model with random weights, in a local hub cache."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from open_clip import CustomTextCLIP
from safetensors.torch import save_file

from experiments.cli.main import main
from experiments.config import backbones
from experiments.deploy.predict import predict
from experiments.methods import feature_set
from experiments.models.backbones import create_backbone
from experiments.models.encoders import FrozenEncoder
from experiments.models.hub import fetch_weights, parse_pins, pin_weights
from experiments.models.text_tower import embed_descriptions
from tests.cli import TINY_AUTO, TINY_OPTIONS, read_result, read_usage_error, run_adapt
from tests.helpers import COLOURS, read_csv

NAME, WORDS = "test_vit3", ["<pad>", "<eos>", "?", "red", "green", "blue"]
OPTIONS = (f"--backbone={NAME}@32", "--pretrained=true", "--steps=30", *TINY_AUTO[2:])
CONFIG = {
    "embed_dim": 96,
    "vision_cfg": {
        "image_size": 160,
        "timm_model_name": NAME,
        "timm_pool": "map",
        "timm_proj": "none",
    },
    "text_cfg": {"context_length": 8, "vocab_size": 50, "width": 16, "heads": 2, "layers": 1}
    | {"no_causal_mask": True, "proj_bias": True, "pool_type": "last"},
}
TOKENIZER = {
    "version": "1.0",
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {"type": "WordLevel", "unk_token": "?", "vocab": {w: i for i, w in enumerate(WORDS)}},
}


@pytest.fixture
def model(tmp_path, monkeypatch):
    torch.manual_seed(0)
    model, snapshot = (
        CustomTextCLIP(**CONFIG).eval(),
        tmp_path / f"hub/models--a--b/snapshots/{'0' * 40}",
    )
    snapshot.mkdir(parents=True)
    save_file(model.state_dict(), snapshot / "open_clip_model.safetensors")
    (snapshot / "open_clip_config.json").write_text(json.dumps({"model_cfg": CONFIG}))
    (snapshot / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    monkeypatch.setitem(backbones.VISION_LANGUAGE_REPOSITORIES, NAME, "a/b")
    monkeypatch.setitem(backbones.PINNED_REVISIONS, "a/b", snapshot.name)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return model


@pytest.fixture
def adapt(model, dataset, tmp_path, monkeypatch):
    """The text tower is replaced by one that knows the colours."""
    spec = backbones.BackboneSpec(NAME, 32)
    encoder = FrozenEncoder(create_backbone(spec, fetch_weights(NAME, None)), 32)
    patches = 0.7 * torch.tensor(list(COLOURS.values()))[..., None, None].expand(-1, -1, 32, 32)
    vectors = encoder(patches).numpy()
    by_word = dict(zip(COLOURS, vectors - vectors.mean(axis=0), strict=True))
    monkeypatch.setattr(
        feature_set, "embed_descriptions", lambda *a: np.stack([by_word[d] for d in a[2]])
    )

    def run(name, *options):
        paths = f"--target={dataset / 'target'}", f"--out={tmp_path / name}"
        assert main(["adapt", *paths, *TINY_OPTIONS, *OPTIONS, *options]) == 0
        return read_csv(tmp_path / name / "labels.csv")

    return run


def count_correct(rows):
    return sum(row["path"].startswith(row["label"]) for row in rows)


def test_text_tower_matches_open_clip(model):
    pin = parse_pins(pin_weights([NAME], None))[NAME]
    actual = embed_descriptions(NAME, pin, ["Red", "green_blue!", "red " * 20])
    tokens = torch.tensor([[3, *[0] * 7], [4, 5, *[0] * 6], [3] * 8])
    assert actual == pytest.approx(
        model.encode_text(tokens, normalize=True).detach().numpy(), abs=1e-5
    )


def test_class_file_adds_a_class_without_images(adapt, dataset, tmp_path):
    shutil.rmtree(dataset / "source/red")
    (tmp_path / "a.csv").write_text("label,description\nred,\nGreen,green\nblue,\n")
    rows = adapt("run", f"--source={dataset / 'source'}", f"--classes={tmp_path / 'a.csv'}")
    assert count_correct(rows) >= 54


def test_class_file_replaces_the_source(adapt, dataset, tmp_path):
    (tmp_path / "a.csv").write_text("label;description\nr;red\ng;green\nb;blue\n")
    assert count_correct(adapt("run", f"--classes={tmp_path / 'a.csv'}", "--report=true")) >= 54
    assert read_result(tmp_path / "run")["images"]["source"] == 0
    assert (
        count_correct(
            {"path": p.path.split("/")[-1], "label": p.label}
            for p in predict(tmp_path / "run", dataset / "test")
        )
        >= 19
    )


def test_permuted_names_leave_labels_unchanged(adapt, dataset, tmp_path):
    (tmp_path / "a.csv").write_text("label,description\nred,green\ngreen,blue\nblue,red\n")
    source = f"--source={dataset / 'source'}"
    expected = adapt("without", source, "--panel.without=class-names")
    actual = adapt("permuted", source, f"--classes={tmp_path / 'a.csv'}")
    assert [row["label"] for row in actual] == [row["label"] for row in expected]


def test_class_file_needs_a_text_tower(dataset, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("label\nred\n")
    status = run_adapt(dataset, tmp_path / "run", "--classes", tmp_path / "a.csv", method=TINY_AUTO)
    assert "needs a pretrained vision-language" in read_usage_error(status, capsys)
