"""python -m experiments.benchmarks.robustness DATA OUTPUT_DIRECTORY"""

import sys
from pathlib import Path

from experiments.benchmarks.robustness.cases import iterate_cases
from experiments.benchmarks.robustness.study import run_study
from experiments.reporting.comparison import write_comparison_files
from peerreview.recipe import Recipe

if __name__ == "__main__":
    data, directory = map(Path, sys.argv[1:])
    cases = list(iterate_cases(data, directory / "data", Recipe()))
    write_comparison_files(run_study(cases, Recipe()), [], directory / "report")
