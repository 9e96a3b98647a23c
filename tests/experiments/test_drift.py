import json
import shutil

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import gamma

import reshift
from experiments.cli.main import main
from experiments.drift import monitor
from experiments.drift.quality import measure_quality
from experiments.drift.reference import DriftReference, fit_reference
from tests.cli import read_usage_error
from tests.helpers import read_csv, save_image

CLASS_COUNT, FEATURE_DIM = 4, 96
CENTRES = np.random.default_rng(0).normal(0, 0.6, (CLASS_COUNT + 1, FEATURE_DIM))


def sample_batch(rng, labels):
    """Classes differ in brightness. The last centre is a new object, which is predicted as 0."""
    features = (CENTRES[labels] + rng.normal(size=(len(labels), FEATURE_DIM))).astype(np.float32)
    labels = np.asarray(labels) % CLASS_COUNT
    means = rng.normal(70 + 30 * labels, 10)[:, None, None, None]
    images = means + gaussian_filter(rng.normal(0, 60, (len(labels), 16, 16, 3)), 0.7, axes=(1, 2))
    return images, features, labels


def convert_to_uint8(images):
    return images.clip(0, 255).astype(np.uint8)


def create_reference(rng):
    images, features, labels = sample_batch(rng, rng.integers(CLASS_COUNT, size=300))
    quality = measure_quality(convert_to_uint8(images))
    reference = fit_reference(features, quality, labels, np.bincount(labels))
    return DriftReference.from_bytes(reference.to_bytes())


def list_causes(reference, images, features, labels):
    sums = monitor.measure_batch(reference, convert_to_uint8(images), features, labels)
    return monitor.detect_drift(reference, sums, "abcd").causes


@pytest.mark.parametrize(("batch_size", "trial_count"), [(1, 15), (50, 15), (600, 1)])
def test_false_alarms_stay_near_the_stated_rate(batch_size, trial_count):
    rng, alarms = np.random.default_rng(batch_size), []
    for reference in (create_reference(rng) for _ in range(10)):
        for _ in range(trial_count):
            batch = sample_batch(rng, rng.integers(CLASS_COUNT, size=batch_size))
            alarms.append(bool(list_causes(reference, *batch)))
    assert np.mean(alarms) <= 2 * monitor.FALSE_ALARM_RATE


@pytest.mark.parametrize(
    ("labels", "corrupt", "code", "text"),
    [
        ([0, 1, 2, 3], lambda x: x * 0.7, "image_quality", "darker"),
        ([0, 1, 2, 3], lambda x: gaussian_filter(x, 1, axes=(1, 2)), "image_quality", "less sharp"),
        ([0, 1, 2, 3], lambda x: x + 20 * np.sin(1e4 * x), "image_quality", "noisier"),
        ([3, 3, 3, 3, 3, 3, 1], lambda x: x, "class_mix", "'d' from 2"),
        ([4, 1, 2, 3], lambda x: x, "unknown_objects", "new objects"),
    ],
)
def test_each_change_is_named_alone(labels, corrupt, code, text):
    rng = np.random.default_rng(0)
    images, features, labels = sample_batch(rng, np.resize(labels, 50))
    (cause,) = list_causes(create_reference(rng), corrupt(images), features, labels)
    assert cause.code == code and text in cause.message


def test_another_precision_excuses_a_small_common_shift_but_not_new_objects():
    """As on radar images, the features vary little compared with their norm."""
    rng = np.random.default_rng(0)
    mean, shift = np.full(FEATURE_DIM, 5, np.float32), np.resize([0.17, -0.17], FEATURE_DIM)
    images, features, labels = sample_batch(rng, rng.integers(CLASS_COUNT, size=300))
    quality = measure_quality(convert_to_uint8(images))
    reference = fit_reference(features + mean, quality, labels, np.bincount(labels))

    def is_detected(classes, has_run_precision):
        images, features, labels = sample_batch(rng, np.resize(classes, 200))
        sums = monitor.measure_batch(
            reference, convert_to_uint8(images), features + mean + shift, labels
        )
        return monitor.detect_drift(reference, sums, "abcd", has_run_precision).detected

    assert is_detected([0, 1, 2, 3], has_run_precision=True)
    assert not is_detected([0, 1, 2, 3], has_run_precision=False)
    assert is_detected([4, 1, 2, 3], has_run_precision=False)


@pytest.mark.parametrize("shape", [1, 10, 45, 300])
def test_gamma_tail_matches_scipy(shape):
    ratio = gamma.isf(0.003, shape) / shape
    assert monitor._compute_gamma_tail(ratio, shape) == pytest.approx(0.003, rel=0.1)


def test_the_reference_has_no_features_of_a_rare_class():
    images, features, labels = sample_batch(np.random.default_rng(0), [0] * 40 + [1])
    quality = measure_quality(convert_to_uint8(images))
    model = fit_reference(features, quality, labels, np.bincount(labels)).model
    assert np.array_equal(model.class_means[1], model.mean) and not model.ridge_weight[1].any()


@pytest.mark.parametrize("is_onnx", [False, True])
def test_drift_sets_the_exit_status_and_changes_no_label(request, auto_run, tmp_path, is_onnx):
    data, run = auto_run
    model = request.getfixturevalue("auto_onnx") if is_onnx else run
    shutil.copytree(data / "test", tmp_path / "mixed")
    for index in range(40):
        noise = np.random.default_rng(index).uniform(0, 255, (32, 32, 3))
        save_image(tmp_path / f"mixed/noise/{index}.png", noise)

    def predict(directory, *options):
        outputs = f"--out={tmp_path}/out.csv", f"--summary={tmp_path}/out.json", "--precision=32"
        status = main(["predict", str(model), str(directory), *outputs, *options])
        rows = [row for row in read_csv(tmp_path / "out.csv") if "/noise/" not in row["path"]]
        summary = json.loads((tmp_path / "out.json").read_text())
        return status, summary, [row["label"] for row in rows]

    status, summary, labels = predict(data / "test", "--fail-on-drift")
    assert (status, summary["drift"]["detected"], summary["drift"]["causes"]) == (0, False, [])
    assert summary["drift"]["checked"] and summary["image_count"] == 21
    status, summary, mixed_labels = predict(tmp_path / "mixed", "--fail-on-drift")
    assert (status, summary["drift"]["detected"], mixed_labels) == (3, True, labels)
    assert summary["drift"]["causes"][0]["code"] == "image_quality"
    assert predict(tmp_path / "mixed")[0] == 0
    predictions, report = reshift.Predictor(model, "32").predict_with_drift(tmp_path / "mixed")
    assert len(predictions) == 61 and report.model_dump()["causes"] == summary["drift"]["causes"]


def test_a_model_without_a_reference_never_passes_the_check(auto_run, tmp_path, capsys):
    run = shutil.copytree(auto_run[1], tmp_path / "run", ignore=shutil.ignore_patterns("drift.npz"))
    command = ["predict", str(run), str(auto_run[0] / "test"), f"--out={tmp_path}/a.csv"]
    assert "no reference" in read_usage_error(main([*command, "--fail-on-drift"]), capsys)
    (tmp_path / "notes.json").write_text('{"mine": 1}')
    status = main([*command, f"--summary={tmp_path}/notes.json"])
    assert "no earlier summary" in read_usage_error(status, capsys)
    assert main(command) == 0 and "no reference" in capsys.readouterr().out
