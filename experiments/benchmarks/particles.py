"""Score `reshift particles` against a rendered recording: python -m ... TRUTH.csv PARTICLES.csv"""

import sys
from collections import defaultdict
from math import dist
from pathlib import Path

import numpy as np

from datamodules.io.csv_files import read_csv

MAX_DISTANCE = 5  # Pixels between matching centroids.
MIN_MARGIN = 2  # Pixels from the border. Blur widens an outline by one.
NEIGHBOURHOOD = 40  # A detection this near a particle that is not separate is not scored.


def _read_vector(row: dict[str, str], *keys: str) -> list[float]:
    return [float(row[key]) for key in keys or ("axis_x", "axis_y", "axis_z")]


def score_particles(truth_file: Path, table_file: Path) -> dict[str, float]:
    """Detection is scored on separate particles. The true count has all that are ever in view."""
    truth, pairs, false_count = defaultdict(list), [], 0
    for row in (true_rows := read_csv(truth_file)):
        truth[row["frame"]].append(row)
    inner_rows = [row for row in read_csv(table_file) if row["flag"] != "border"]
    rows = [row for row in inner_rows if not row["flag"]]
    countable = {row["particle"] for row in true_rows if int(row["margin"]) >= MIN_MARGIN}
    for row in rows:
        distances = [
            dist(_read_vector(row, "x", "y"), _read_vector(t, "x", "y"))
            for t in truth[row["frame"]]
        ]
        distance = min(distances, default=np.inf)
        nearest = truth[row["frame"]][distances.index(distance)] if distances else {}
        if distance > NEIGHBOURHOOD or nearest["is_separate"] == "1":
            false_count += distance > MAX_DISTANCE
            pairs += [(row, nearest)] * (distance <= MAX_DISTANCE)
    separate_count = sum(row["is_separate"] == "1" for row in true_rows)
    scores = {
        "detection_f1": 2 * len(pairs) / (len(pairs) + false_count + separate_count),
        "particle_count": len({row["particle"] for row in rows}),
        "true_particle_count": len(countable),
        "touching_fraction": float(np.mean([bool(r["split"] or r["flag"]) for r in inner_rows])),
    }
    if "label" in rows[0]:
        scores["shape_accuracy"] = float(np.mean([row["label"] == t["shape"] for row, t in pairs]))
        cosines = [
            abs(np.dot(_read_vector(row), _read_vector(t))) if row["tilt"] else 0
            for row, t in pairs
        ]
        scores["median_orientation_error"] = float(
            np.degrees(np.arccos(min(np.median(cosines), 1)))
        )
    return scores


if __name__ == "__main__":
    for name, value in score_particles(*map(Path, sys.argv[1:])).items():
        print(f"{name}: {value:.4g}")
