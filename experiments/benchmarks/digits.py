"""A task that needs no download: upright digits as the source, and rotated ones as the target.

The digits are Alpaydin and Kaynak's (1998), as scikit-learn ships them.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from datamodules.io.storage import open_atomic

SOURCE_COUNT, SIZE, MAX_DEGREES = 500, 32, 50
INTENSITY_SCALE = 15.9  # The set has levels 0 to 16.


def write_digits(root: Path) -> None:
    digits, rng = load_digits(), np.random.default_rng(0)
    for index, (levels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        image = Image.fromarray((levels * INTENSITY_SCALE).astype(np.uint8))
        image, domain = image.resize((SIZE, SIZE), Image.Resampling.BICUBIC), "source"
        if index >= SOURCE_COUNT:
            degrees, domain = rng.uniform(0, MAX_DEGREES), "target"
            image = image.rotate(degrees, Image.Resampling.BILINEAR)
        path = root / domain / str(label) / f"{index}.png"
        if not path.exists():
            with open_atomic(path) as file:
                image.save(file, "PNG")


if __name__ == "__main__":
    write_digits(Path(sys.argv[1]))
