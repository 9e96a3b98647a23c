"""The latency of a deployed model, through the public API."""

import os
import time
from statistics import median

import reshift

REPEAT_COUNT = 21


def time_image(model: str, image: str) -> float:
    """Return the median seconds for one file on one core, including its decoding."""
    os.environ["OMP_NUM_THREADS"] = "1"  # Neither runtime has been imported yet.
    predictor, durations = reshift.Predictor(model, accelerator="cpu"), []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        predictor.predict(image)
        durations.append(time.perf_counter() - start_time)
    return median(durations)
