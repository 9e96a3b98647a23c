"""The extras, and the wheel without torch."""

import subprocess
import sys
import zipfile
from email import message_from_bytes
from importlib.metadata import distribution, packages_distributions

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

import reshift
from experiments import extras
from experiments.cli.main import main
from experiments.predictor_wheel import build_predictor_wheel
from tests.cli import read_usage_error
from tests.helpers import read_csv

# A None in sys.modules makes a package look as if it were not installed.
SCRIPT = """
import sys
sys.path.insert(0, "installed")
sys.modules.update(dict.fromkeys(set(sys.argv[1].split(",")) - sys.modules.keys()))
import reshift
from experiments.cli.main import main
assert "installed" in reshift.__file__
model, images = sys.argv[2:]
assert main(["predict", model, images, "--out=a.csv", "--summary=a.json", "--fail-on-drift"]) == 0
assert main(["export-labels", "a.csv", "--format=directories", "--out=sorted"]) == 0
assert reshift.Predictor(model).predict(images)
assert main(["predict", model, images, "deep.png", "--out=b.csv"]) == 2
assert main(["adapt", "--source=a", "--target=b", "--out=c"]) == 2
"""


def collect_requirements(texts):
    requirements = [r for r in map(Requirement, texts or ()) if not r.marker or r.marker.evaluate()]
    names = {canonicalize_name(requirement.name) for requirement in requirements}
    return names.union(*(collect_requirements(distribution(name).requires) for name in names))


def test_the_predictor_wheel_needs_only_its_dependencies(auto_run, auto_onnx, tmp_path):
    with zipfile.ZipFile(build_predictor_wheel(tmp_path)) as wheel:
        wheel.extractall(tmp_path / "installed")
    metadata = message_from_bytes(next(tmp_path.glob("installed/*/METADATA")).read_bytes())
    required = collect_requirements(metadata.get_all("Requires-Dist")) | {"reshift"}
    absent = [
        module
        for module, names in packages_distributions().items()
        if not required & set(map(canonicalize_name, names))
    ]
    assert {"torch", "scipy", "imagecodecs"} <= set(absent)
    Image.fromarray(np.zeros((8, 8), np.uint16)).save(tmp_path / "deep.png")
    images = auto_run[0] / "test"
    command = [sys.executable, "-c", SCRIPT, ",".join(absent), auto_onnx, images]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "pip install imagecodecs" in process.stderr and "the full reshift" in process.stderr
    expected, rows = (
        reshift.Predictor(auto_run[1], "32").predict(images),
        read_csv(tmp_path / "a.csv"),
    )
    assert [row["label"] for row in rows] == [prediction.label for prediction in expected]
    assert [float(row["confidence"]) for row in rows] == pytest.approx(
        [prediction.confidence for prediction in expected], abs=1e-3
    )


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [
        ("export run", "onnxscript", "onnx"),
        ("particles a", "cv2", "particles"),
        ("render", "uv", "render"),
    ],
)
def test_a_missing_extra_is_named_first(tmp_path, monkeypatch, capsys, command, module, extra):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != module)
    status = main([*command.split(), f"--out={tmp_path}/out"])
    assert f"pip install '.[{extra}]'" in read_usage_error(status, capsys)
    assert not list(tmp_path.iterdir())
