"""Black and white levels, which map high bit depth and floating-point samples to 8 bits."""

from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

import numpy as np

Levels = tuple[float, float]  # Black and white.
LevelTable = Mapping[str, Levels]  # By sample type, such as "integer grey".

NOMINAL_WHITE_LEVELS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
MIN_RANGE_FRACTION = 1 / 8  # Data that spans less of a nominal range is stretched instead.
MAX_SAMPLE_SIDE, OUTLIER_FRACTION = 1024, 0.001
FILL_GAP, ZERO_FILL_GAP = 4, 20  # In multiples of the range of all other values.
MIN_POSITIVE_FILL = 9999  # A lower constant value is a flat or saturated object.


class IntensityRange(NamedTuple):
    sample_type: str
    low: float
    high: float


def get_sample_type(values: np.ndarray) -> str:
    kind = "float" if values.dtype.kind == "f" else "integer"
    return f"{kind} {'grey' if values.shape[2] == 1 else 'colour'}"


def measure_range(values: np.ndarray) -> IntensityRange | None:
    """Ignore NaN, fill values and hot pixels in (height, width, channels). None if none remains.

    The range covers the 0.1 to 99.9 percentiles, and every small object of at least 2x2 pixels.
    """
    rows, columns = (ceil(side / MAX_SAMPLE_SIDE) for side in values.shape[:2])
    sample = values[::rows, ::columns].astype(np.result_type(values.dtype, np.float32))
    sample[~(np.abs(sample) < 1e30)] = np.nan
    if np.isnan(sample).all():
        return None
    low, high = _measure_robust_extremes(sample)
    for fill in (low, high):
        others = np.where(sample == fill, np.nan, sample)
        is_data = 0 < fill < MIN_POSITIVE_FILL or fill in NOMINAL_WHITE_LEVELS[:-1]
        if is_data or np.isnan(others).all():
            continue
        other_low, other_high = _measure_robust_extremes(others)
        gap = max(other_low - fill, fill - other_high)
        if 0 < (ZERO_FILL_GAP if fill == 0 else FILL_GAP) * (other_high - other_low) < gap:
            sample, low, high = others, other_low, other_high
    return IntensityRange(get_sample_type(values), low, high)


def _measure_robust_extremes(sample: np.ndarray) -> tuple[float, float]:
    valid = sample[~np.isnan(sample)]
    rank = min(max(int(OUTLIER_FRACTION * len(valid)), sample.shape[2]), (len(valid) - 1) // 2)
    low, high = np.partition(valid, [rank, len(valid) - 1 - rank])[[rank, -1 - rank]]
    blocks = sample[1:, 1:], sample[1:, :-1], sample[:-1, 1:], sample[:-1, :-1]
    dilated = np.maximum(np.maximum(*blocks[:2]), np.maximum(*blocks[2:]))
    eroded = np.minimum(np.minimum(*blocks[:2]), np.minimum(*blocks[2:]))
    return float(np.fmin.reduce(dilated, None, initial=low)), float(
        np.fmax.reduce(eroded, None, initial=high)
    )


def infer_levels(ranges: Iterable[IntensityRange], reference: LevelTable) -> dict[str, Levels]:
    """Return levels for a set of images. Stretched `reference` levels are reused where they fit."""
    by_type: dict[str, list[Levels]] = {}
    for sample_type, low, high in ranges:
        by_type.setdefault(sample_type, []).append((low, high))
    table = {}
    for sample_type in sorted(by_type):
        lows, highs = np.array(by_type[sample_type]).T
        low, high = (
            np.quantile(lows, 0.1, method="nearest"),
            np.quantile(highs, 0.9, method="nearest"),
        )
        margin = 2 * (high - low)  # Images further out come from another camera.
        low, high = (
            float(lows[lows >= low - margin].min()),
            float(highs[highs <= high + margin].max()),
        )
        table[sample_type] = _select_levels(low, high, reference.get(sample_type))
    return table


def _select_levels(low: float, high: float, reference: Levels | None) -> Levels:
    """Prefer a nominal range, so that the same picture decodes alike at every bit depth."""
    candidates = [((0.0, float(white)), 0.05) for white in NOMINAL_WHITE_LEVELS]
    if reference and not _is_nominal(reference):
        candidates.insert(0, (reference, 0.25))
    for (black, white), tolerance in candidates:
        span = white - black
        is_inside = black - tolerance * span <= low and high <= white + tolerance * span
        if is_inside and (high - low >= MIN_RANGE_FRACTION * span or low == high):
            return black, white
    return low, high if high > low else low + max(abs(low), 1)


def _is_nominal(levels: Levels) -> bool:
    return levels[0] == 0 and levels[1] in NOMINAL_WHITE_LEVELS


def create_format1_levels(white: float) -> dict[str, Levels]:
    """Format 1 stored one white level for grey images, and kept the top 8 bits of colour ones."""
    return {"float grey": (0, white), "integer colour": (0, 2**16 - 1), "integer grey": (0, white)}


def apply_levels(values: np.ndarray, table: LevelTable) -> np.ndarray:
    """Return uint8. An image far outside the table's levels gets levels from itself alone."""
    if (measured := measure_range(values)) is None:
        raise ValueError("every pixel is NaN, infinite or a fill value")
    levels = table.get(measured.sample_type)
    if levels:
        span = levels[1] - levels[0]
        max_high = levels[1] + (0.5 if _is_nominal(levels) else 10) * span
        levels = (
            levels if levels[0] - 10 * span <= measured.low and measured.high <= max_high else None
        )
    return scale_to_uint8(values, *levels or _select_levels(measured.low, measured.high, None))


def scale_to_uint8(values: np.ndarray, black: float, white: float) -> np.ndarray:
    output, dtype = np.empty(values.shape, np.uint8), np.result_type(values.dtype, np.float32)
    row_count = max(2**20 // values[0].size, 1)  # Limits the floating-point temporaries.
    with np.errstate(all="ignore"):
        for start in range(0, len(values), row_count):
            rows = slice(start, start + row_count)
            scaled = (values[rows].astype(dtype) - black) * (255 / (white - black))
            output[rows] = np.rint(np.nan_to_num(scaled, copy=False).clip(0, 255))
    return output
