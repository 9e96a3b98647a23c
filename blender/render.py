"""Write a rendered set: `render.json` first, then the images, and the manifest last."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from PIL import Image, ImageFilter
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from blender.atlas import group_into_atlases, render_atlases
from blender.config import RenderConfig
from blender.errors import RenderError
from blender.poses import Pose, sample_poses
from blender.runtime import build_scene_command

FORMAT = 1
METADATA_FILE, MANIFEST_FILE = "render.json", "manifest.csv"


@contextmanager
def claim_directory(root: Path, config: dict[str, object]) -> Iterator[Callable[[], None]]:
    """Lock an empty directory, or one with the same config. Yield the config's writer."""
    root.mkdir(parents=True, exist_ok=True)
    metadata = json.dumps({"format": FORMAT, **config}, indent=2)
    _validate_output_directory(root, json.loads(metadata))
    try:
        lock = FileLock(root / ".lock").acquire(timeout=0)
    except Timeout:
        raise RenderError(f"Another process is rendering into {root}. Wait for it.") from None
    with lock:
        yield lambda: write_atomic(root, METADATA_FILE, metadata.encode())


def render_dataset(
    root: Path, config: RenderConfig, cache: Path, console: Console, executable: str | None = None
) -> int:
    """Render the images that are missing from `root`, and return their count."""
    with claim_directory(root, asdict(config)) as write_metadata:
        poses = sample_poses(config)
        # Incomplete atlases are rendered whole: sampling depends on a tile's index in its atlas.
        atlases = group_into_atlases(poses, config)
        atlases = [atlas for atlas in atlases if not all((root / p.path).exists() for p in atlas)]
        missing_count = sum(map(len, atlases))
        if not missing_count and (root / MANIFEST_FILE).exists():
            return 0
        command = build_scene_command(executable, cache, console.print)
        write_metadata()
        progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
        with progress, closing(render_atlases(atlases, config, command)) as images:
            bar = progress.add_task("Rendering", True, len(poses), len(poses) - missing_count)
            for pose, image in images:
                encoded = io.BytesIO()
                apply_blur_and_noise(image, pose, config.seed).save(encoded, format="PNG")
                write_atomic(root, pose.path, encoded.getvalue())
                progress.advance(bar)
        manifest = io.StringIO()
        csv.writer(manifest).writerows([Pose._fields, *poses])
        write_atomic(root, MANIFEST_FILE, manifest.getvalue().encode())
        return missing_count


def apply_blur_and_noise(image: Image.Image, pose: Pose, seed: int) -> Image.Image:
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(pose.blur * image.width)))
    rng = np.random.default_rng([seed, *pose.path.encode()])
    noisy = blurred + rng.normal(0, 255 * pose.noise, blurred.shape)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def _validate_output_directory(root: Path, metadata: dict[str, object]) -> None:
    if not (root / METADATA_FILE).exists():
        if any(not entry.name.startswith(".") for entry in root.iterdir()):
            raise RenderError(f"--out ({root}) is not empty. Use a new or empty directory.")
        return
    try:
        stored = json.loads((root / METADATA_FILE).read_bytes())
    except ValueError:
        raise RenderError(f"{root / METADATA_FILE} is corrupt. Use a new --out.") from None
    stored = {"size_range": 1.5, "independent": False} | stored  # An earlier recording lacks them.
    keys = (key for key, value in metadata.items() if stored.get(key) != value)
    changes = [f"{key} was {stored.get(key)}, not {metadata[key]}" for key in keys]
    if changes:
        raise RenderError(f"{root} has another config: {'; '.join(changes)}. Use a new --out.")


def write_atomic(root: Path, name: str, contents: bytes) -> None:
    """Resuming relies on every existing file being complete."""
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / ".partial").write_bytes(contents)
    (root / ".partial").replace(root / name)
