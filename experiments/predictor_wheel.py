"""`make predictor-wheel`: the same source as reshift, with only the dependencies of prediction."""

import sys
import tomllib
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def build_predictor_wheel(output_directory: Path) -> Path:
    config = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project = config["project"]
    requirements = project["dependencies"] + project.pop("optional-dependencies")["onnx"]
    by_name = {Requirement(text).name: text for text in requirements}
    project["name"] = "reshift-predictor"
    project["description"] = "Predict from a model that reshift exported, without torch"
    project["dependencies"] = [
        by_name[n] for n in config["tool"]["reshift"]["predictor-dependencies"]
    ]
    builder = WheelBuilder(str(ROOT), config=config)
    return Path(next(builder.build(directory=str(output_directory), versions=["standard"])))


if __name__ == "__main__":
    print(build_predictor_wheel(Path(sys.argv[1]).absolute()))
