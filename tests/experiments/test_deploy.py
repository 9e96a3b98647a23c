import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from datamodules.io.decoding import DecodeOptions
from experiments.cli.main import main
from experiments.deploy.predict import predict
from experiments.deploy.preprocessing import resize_and_pad
from experiments.models.ood import OodDetector, compute_contrast
from experiments.onnx_runtime import onnxruntime
from tests.cli import TINY_MUVO, read_usage_error, run_adapt
from tests.helpers import HYPOTHESIS_SETTINGS, create_picture, decode_file, read_csv, save_image


@pytest.fixture
def muvo_run(dataset, tmp_path):
    assert run_adapt(dataset, tmp_path / "run", "--steps=8", method=TINY_MUVO) == 0
    return dataset, tmp_path / "run"


@pytest.mark.parametrize("kind", ["auto_run", "peer_review_run", "muvo_run"])
def test_predict_matches_labels_csv(request, tmp_path, kind):
    data, run = request.getfixturevalue(kind)
    out = tmp_path / "new.csv"
    assert main(["predict", str(run), str(data / "target"), f"--out={out}", "--precision=32"]) == 0
    for new, old in zip(read_csv(out), read_csv(run / "labels.csv"), strict=True):
        assert (new["path"], new["flag"]) == (str(data / "target" / old["path"]), old["flag"])
        # Only peer review keeps an accepted label that the last model would not predict.
        if (
            kind == "peer_review_run"
            and old["status"] == "accepted"
            and new["label"] != old["label"]
        ):
            assert float(old["confidence"]) < float(new["confidence"])
        else:
            assert new["label"] == old["label"]
            assert float(new["confidence"]) == pytest.approx(float(old["confidence"]), abs=0.01)


def test_the_onnx_file_resizes_and_predicts_like_its_run(auto_run, auto_onnx, tmp_path):
    (data, run), session = auto_run, onnxruntime.InferenceSession(auto_onnx)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for index, file in enumerate(sorted(data.glob("target/*/*1.png"))):
        image = Image.open(file).resize((20 + 9 * index, 70 - 7 * index))
        image.save(tmp_path / "odd.png")
        (prediction,) = predict(run, tmp_path / "odd.png", "32")
        probabilities, confidence, stranger = session.run(None, {"images": np.asarray(image)[None]})
        by_class = dict(zip(classes, probabilities[0], strict=True))
        assert by_class == pytest.approx(prediction.probabilities, abs=0.01)
        assert confidence[0] == pytest.approx(prediction.confidence, abs=0.02)
        assert stranger[0] == prediction.stranger


@HYPOTHESIS_SETTINGS
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from(["pad", "squash"]))
def test_the_graphs_preprocessing_is_the_decoders(tmp_path_factory, height, width, fit):
    pixels = np.random.default_rng(height).integers(0, 256, (height, width, 3), dtype=np.uint8)
    file, decoding = tmp_path_factory.getbasetemp() / "fit.png", DecodeOptions(24, fit)
    save_image(file, pixels)
    actual = resize_and_pad(torch.from_numpy(pixels)[None], decoding)[0].permute(1, 2, 0).numpy()
    assert np.abs(actual - decode_file(file, decoding)).max() <= 1


def test_prediction_is_independent_of_the_other_files(auto_run, tmp_path):
    for seed in range(8):
        Image.fromarray(np.uint16(1023 * create_picture(seed))).save(tmp_path / f"{seed}.png")
    expected = list(predict(auto_run[1], tmp_path, "32"))
    Image.fromarray(np.uint16(65535 * create_picture(9))).save(tmp_path / "saturated.png")
    for actual, alone in zip(predict(auto_run[1], tmp_path, "32"), expected, strict=False):
        assert actual.probabilities == pytest.approx(alone.probabilities, abs=1e-4)


def test_documented_onnx_example_handles_high_bit_depth(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(8):
        values = np.uint16(20_000 + 900 * create_picture(seed))
        Image.fromarray(values).save(dataset / f"target/{seed}.png")
    assert run_adapt(dataset, "run", "--steps=2", method=TINY_MUVO) == 0
    assert main(["export", "run", "--out=field.onnx"]) == 0
    text = (Path(__file__).parents[2] / "docs/deploying.md").read_text()
    for file in (dataset / "target/0.png", dataset / "target/red/red0.png"):
        shutil.copy(file, "one-more.png")
        exec(re.findall(r"```python\n(.*?)```", text, re.S)[-1], variables := {})
        expected = list(next(predict("run", file, "32")).probabilities.values())
        assert variables["probabilities"][0] == pytest.approx(expected, abs=1e-3)


def test_prediction_is_independent_of_the_file_format(auto_run, tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (40, 28), dtype=np.uint8)
    image, exif = Image.fromarray(grey), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    for mode, kind in (
        ("L", "PNG"),
        ("P", "PNG"),
        ("LA", "PNG"),
        ("CMYK", "TIFF"),
        ("RGB", "WEBP"),
    ):
        image.convert(mode).save(tmp_path / f"图 {mode}.JPG", kind, lossless=True)
    predictions = list(predict(auto_run[1], tmp_path, "32"))
    for bits in (10, 12, 16):
        values = np.rint(grey / 255 * (2**bits - 1)).astype(np.uint16)
        Image.fromarray(values).save(tmp_path / "deep.tif")
        predictions += predict(auto_run[1], tmp_path / "deep.tif", "32")
    assert len(predictions) == 9
    for prediction in predictions:
        assert prediction.probabilities == pytest.approx(predictions[0].probabilities, abs=1e-4)


@pytest.mark.parametrize("kind", ["auto_run", "peer_review_run"])
def test_an_empty_frame_is_flagged_and_a_bad_file_skipped(request, tmp_path, capsys, kind):
    data, run = request.getfixturevalue(kind)
    save_image(tmp_path / "new/=1+1.png", np.full((32, 32, 3), (200, 60, 40)))
    (tmp_path / "new/cut.png").write_bytes((data / "target/red/red0.png").read_bytes()[:300])
    assert main(["predict", str(run), str(tmp_path / "new"), f"--out={tmp_path / 'a.csv'}"]) == 0
    (row,) = read_csv(tmp_path / "a.csv")
    assert (row["flag"], row["confidence"]) == ("stranger", "0.0")
    assert "Files skipped: 1" in capsys.readouterr().out


def create_detector(source, pool):
    detector = OodDetector.from_features(source, pool)
    detector.fit_feature_thresholds(detector.compute_scores(pool))
    return detector


def test_ood_detector_accepts_a_source_that_is_more_diverse_than_the_pool():
    torch.manual_seed(0)
    source, pool = 1 + 1.2 * torch.randn(200, 64), 0.05 * torch.randn(100, 64) + torch.ones(64)
    pool[:, :16] = -1
    detector, contrast = create_detector(source[:100], pool), torch.ones(100)
    assert (detector(detector.compute_scores(source[:100]), contrast) >= 0.5).float().mean() > 0.7


@pytest.mark.parametrize(("size", "cell_size"), [(16, 1), (50, 3), (224, 14)])
def test_contrast_is_the_largest_channel_range_of_cell_means(size, cell_size):
    images = torch.randint(256, (3, 3, size, size), generator=torch.Generator().manual_seed(0))
    cells = torch.nn.functional.avg_pool2d(images.float(), cell_size).flatten(2).numpy()
    assert compute_contrast(images).numpy() == pytest.approx(np.ptp(cells, 2).max(1), abs=1e-3)


def test_ood_detector_flags_unknown_classes():
    torch.manual_seed(0)
    features = torch.eye(64)[torch.arange(300) % 3] + 0.05 * torch.randn(300, 64)
    unknown = torch.eye(64)[9] + 0.05 * torch.randn(20, 64)  # A class that is only in the pool.
    pool = torch.cat([features[100:], unknown])
    detector, contrasts = create_detector(features[:100], pool), torch.full((221,), 100)
    scores = detector(detector.compute_scores(torch.cat([pool, torch.eye(64)[[20]]])), contrasts)
    assert (scores < 0.5).tolist() == [False] * 200 + [True] * 21
    assert scores[:200].median() > 0.9
    detector.fit_feature_thresholds(detector.compute_scores(pool), max_outlier_fraction=0.02)
    assert 0 < (detector(detector.compute_scores(pool), contrasts[:220]) < 0.5).sum() <= 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict {data} {data} --out={tmp}/a.csv", "is not a finished run"),
        ("predict {run} {tmp}/none --out={tmp}/a.csv", "does not exist"),
        ("predict {run} {run}/config.yaml --out={tmp}/a.csv", "no readable image"),
        ("predict {run} {data} --out={run}/labels.csv", "one of a run's own files"),
        ("predict {run} {data} --out={data}/target/red/red0.png", "ends in .csv"),
        ("predict {run} {data} --out={run}/config.yaml/a.csv", "cannot be used"),
        ("export {run} --out={tmp}", "ends in .onnx"),
        ("export {tmp}/damaged --out={tmp}/a.onnx", "model.pt is missing or corrupt"),
    ],
)
def test_invalid_arguments_exit_with_status_2(auto_run, tmp_path, capsys, arguments, cause):
    data, run = auto_run
    shutil.copytree(run, tmp_path / "damaged", ignore=shutil.ignore_patterns("model.pt", "wandb"))
    status = main([word.format(data=data, run=run, tmp=tmp_path) for word in arguments.split()])
    assert cause in read_usage_error(status, capsys)
    assert [path.name for path in tmp_path.iterdir()] == ["damaged"]
