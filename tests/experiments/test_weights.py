"""Local weight files, and a mock of the hub on this machine."""

import hashlib
import os
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save

from datamodules import features
from experiments.cli.main import main
from experiments.config.backbones import DINO_BASE, DINO_SMALL, SIGLIP
from experiments.models import bundle
from experiments.runner import downloads
from tests.cli import TINY_AUTO, read_result, read_usage_error, run_adapt
from tests.helpers import read_csv

METHOD = (*TINY_AUTO[1:], "--pretrained=true")


def create_state(seed, name="test_resnet"):
    torch.manual_seed(seed)
    return timm.create_model(name).state_dict()


@pytest.mark.parametrize("prefix", ["model.", "module.encoder."])
def test_lightning_checkpoint_equals_the_plain_file(dataset, tmp_path, prefix):
    state = create_state(0)
    wrapped = {prefix + key: value for key, value in state.items()} | {"head.bias": torch.ones(3)}
    for name, contents in ("plain", state), ("wrapped", {"state_dict": wrapped, "epoch": 3}):
        torch.save(contents, tmp_path / f"{name}.ckpt")
        assert (
            run_adapt(dataset, tmp_path / name, f"--weights={tmp_path / name}.ckpt", method=METHOD)
            == 0
        )
    assert read_csv(tmp_path / "wrapped/labels.csv") == read_csv(tmp_path / "plain/labels.csv")
    saved = torch.load(tmp_path / "wrapped/model.pt")["encoder"]
    assert all(
        saved[f"0.backbone.{k}"].equal(v) for k, v in state.items() if not k.startswith("fc")
    )


@pytest.mark.parametrize(
    ("backbone", "edit", "cause"),
    [
        (
            "resnet34",
            lambda _: create_state(0, "resnet18"),
            'Missing key(s) in state_dict: "layer1.2',
        ),
        ("resnet18", lambda _: create_state(0, "resnet34"), "Unexpected key(s)"),
        ("test_resnet", lambda s: {k: v for k, v in s.items() if k != "bn1.bias"}, '"bn1.bias"'),
        (
            "test_resnet",
            lambda s: s | {"bn1.bias": s["bn1.bias"] * torch.nan},
            "bn1.bias is not finite",
        ),
        (
            "test_resnet",
            lambda s: {p + k: s[k] for k in s for p in ("a.", "b.")},
            "several networks",
        ),
    ],
)
def test_mismatched_weights_are_rejected(dataset, tmp_path, capsys, backbone, edit, cause):
    torch.save(edit(create_state(0)), tmp_path / "a.pth")
    options = f"--backbone={backbone}", f"--weights={tmp_path / 'a.pth'}"
    status = run_adapt(dataset, tmp_path / "run", *options, method=METHOD)
    assert cause in read_usage_error(status, capsys)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `revisions`, of which the last is main, for any repository."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.request_count += 1
            revision = self.path.split("/")[-2]
            revision = list(server.revisions)[-1] if revision == "main" else revision
            body = server.revisions[revision]
            self.send_response(200)
            self.send_header("X-Repo-Commit", revision)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            body = self.do_HEAD()
            self.wfile.write(b"" if server.drops_downloads else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.revisions = {"a" * 40: save(create_state(0))}
        server.request_count, server.drops_downloads, server.cache = 0, False, tmp_path / "hub"
        url, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setenv("RESHIFT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        server.delays = []
        monkeypatch.setattr(huggingface_hub.file_download.time, "sleep", server.delays.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def predict(hub, dataset, tmp_path):
    assert run_adapt(dataset, tmp_path / "run", method=METHOD) == 0
    paths = str(tmp_path / "run"), str(dataset / "test")
    return lambda name: main(["predict", *paths, f"--out={tmp_path / name}"])


def test_a_run_keeps_its_weights_when_the_hub_changes(hub, predict, dataset, tmp_path):
    request_count = hub.request_count
    assert predict("before.csv") == 0 and hub.request_count == request_count
    hub.revisions["b" * 40] = save(create_state(1))
    shutil.rmtree(hub.cache)
    assert predict("after.csv") == 0
    assert read_csv(tmp_path / "after.csv") == read_csv(tmp_path / "before.csv")
    # A new run gets the new weights, and none of the cached features.
    assert run_adapt(dataset, tmp_path / "new", method=METHOD) == 0
    assert read_csv(tmp_path / "new/labels.csv") != read_csv(tmp_path / "run/labels.csv")


def test_changed_file_is_rejected(hub, predict, capsys):
    (file,) = hub.cache.rglob("model.safetensors")
    file.write_bytes(save(create_state(1)))
    assert "weights of test_resnet have changed" in read_usage_error(predict("a.csv"), capsys)


def test_offline_predict_fails_without_retries(hub, predict, capsys):
    shutil.rmtree(hub.cache)
    hub.shutdown()
    hub.server_close()
    message = read_usage_error(predict("a.csv"), capsys)
    assert "are not cached, and the download failed" in message and "--" not in message.replace(
        os.fspath(hub.cache), ""
    )
    assert hub.delays == []


def test_dropped_download_is_one_message(hub, dataset, tmp_path, capsys):
    hub.drops_downloads = True
    assert run_adapt(dataset, tmp_path / "run", method=METHOD) == 2
    assert "the download failed" in capsys.readouterr().err.splitlines()[-1]
    assert sum(hub.delays) < 10


def test_a_bundle_carries_fine_tuning_to_a_machine_without_a_network(
    hub, dataset, tmp_path, monkeypatch, capsys
):
    defaults = bundle.list_bundled_backbones()
    assert {"resnet18.tv_in1k", "resnet34.tv_in1k", DINO_BASE, DINO_SMALL, SIGLIP} == set(defaults)
    names, file = ["test_resnet", "test_resnet.r160_in1k"], tmp_path / "weights.zip"
    monkeypatch.setattr(bundle, "list_bundled_backbones", lambda _: names)
    assert main(["cache", f"--export={file}"]) == 0
    hub.shutdown()
    hub.server_close()
    shutil.rmtree(hub.cache)
    contents = bytearray(file.read_bytes())
    contents[1000] ^= 1
    (tmp_path / "corrupt.zip").write_bytes(contents)
    capsys.readouterr()
    assert "corrupt" in read_usage_error(
        main(["cache", f"--import={tmp_path}/corrupt.zip"]), capsys
    )
    assert not list(hub.cache.rglob("*.safetensors"))
    assert main(["cache", f"--import={file}"]) == 0
    options = "--fine-tune=true", f"--fine-tune-backbone={names[1]}@32", "--fine-tune-steps=2"
    assert run_adapt(dataset, tmp_path / "run", *options, method=METHOD) == 0
    assert "fine-tuned" in read_result(tmp_path / "run")["selection"]
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("../outside", "")
    assert main(["cache", f"--import={file}"]) == 2 and not (tmp_path / "outside").exists()


def test_features_are_extracted_while_a_later_backbone_downloads(
    hub, dataset, tmp_path, monkeypatch
):
    has_features, fetch_weights = threading.Event(), downloads.fetch_weights
    waits, has_pins, read_features = [], [], features.read_features

    def fetch_slowly(name, pin):
        if "r160" in name:
            waits.append(has_features.wait(30))
            has_pins.append((tmp_path / "run/config.yaml").exists())
        return fetch_weights(name, pin)

    monkeypatch.setattr(downloads, "fetch_weights", fetch_slowly)
    monkeypatch.setattr(
        features, "read_features", lambda *a: (read_features(*a), has_features.set())
    )
    backbones = "--backbone=test_resnet,test_resnet.r160_in1k"
    assert run_adapt(dataset, tmp_path / "run", backbones, method=METHOD) == 0
    assert waits == [True] and has_pins == [False]
