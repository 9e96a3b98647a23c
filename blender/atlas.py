"""Render atlases (grids of objects) in a Blender subprocess, and crop them into images."""

import json
import os
import subprocess
import tempfile
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from PIL import Image

from blender.config import RenderConfig
from blender.errors import RenderError
from blender.poses import Pose

ATLAS_SIZE = 704
MAX_COLUMNS = 11
COMPLETION_MARKER = "reshift: atlas done"
# Blender creates settings, thumbnail directories and temporary files under these.
DIRECTORY_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "TMPDIR")


def _get_column_count(config: RenderConfig) -> int:
    return min(max(ATLAS_SIZE // config.size, 1), MAX_COLUMNS)


def group_into_atlases(poses: Sequence[Pose], config: RenderConfig) -> list[Sequence[Pose]]:
    size = _get_column_count(config) ** 2
    lighting_groups = (list(group) for _, group in groupby(poses, lambda pose: pose.light_degrees))
    return [group[i : i + size] for group in lighting_groups for i in range(0, len(group), size)]


def render_atlases(
    atlases: Sequence[Sequence[Pose]], config: RenderConfig, command: list[str]
) -> Generator[tuple[Pose, Image.Image], None, None]:
    with tempfile.TemporaryDirectory(prefix="reshift-render-") as temporary_directory:
        files = [Path(temporary_directory, f"{index}.bmp") for index in range(len(atlases))]
        job: dict[str, object] = {"size": config.size, "columns": _get_column_count(config)}
        job |= {"samples": config.samples, "done": COMPLETION_MARKER}
        pairs = zip(files, atlases, strict=True)
        job["atlases"] = [{"file": str(f), "poses": [p._asdict() for p in a]} for f, a in pairs]
        job_file = Path(temporary_directory, "job.json")
        job_file.write_text(json.dumps(job), encoding="utf-8")
        for index in _run_blender([*command, str(job_file)], len(atlases), temporary_directory):
            with Image.open(files[index]) as opened:
                atlas = opened.convert("L")
            files[index].unlink()
            for tile, pose in enumerate(atlases[index]):
                top, left = (config.size * i for i in divmod(tile, _get_column_count(config)))
                yield pose, atlas.crop((left, top, left + config.size, top + config.size))


def _run_blender(command: list[str], atlas_count: int, temporary_directory: str) -> Iterator[int]:
    finished_count = 0
    output_tail: deque[str] = deque(maxlen=4)
    pipe, merged = subprocess.PIPE, subprocess.STDOUT
    environment = os.environ | dict.fromkeys(DIRECTORY_VARIABLES, temporary_directory)
    with subprocess.Popen(
        command, stdout=pipe, stderr=merged, errors="replace", env=environment
    ) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                if line.strip() == COMPLETION_MARKER:
                    yield finished_count
                    finished_count += 1
                elif line.strip():
                    output_tail.append(line.strip())
        finally:
            process.kill()
    if finished_count < atlas_count:
        raise RenderError(
            f"Blender ({command[0]}) exited after {finished_count} of {atlas_count} atlases: "
            f"{' | '.join(output_tail) or 'no output'}. Fix it, and repeat the command to resume."
        )
