"""Find a Blender, or install one in a separate virtual environment.

A bpy wheel fits one Python version and needs an older numpy than ivis does, so it cannot live in
the application's environment.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from blender.errors import RenderError

BPY_REQUIREMENT = "bpy==4.5.*"
BPY_PYTHON = "3.11"
SCENE_SCRIPT = str(Path(__file__).with_name("scene.py"))


def build_scene_command(
    executable: str | None, cache_directory: Path, log_message: Callable[[str], None]
) -> list[str]:
    """Return the command that runs `scene.py`. The caller appends the job file."""
    if executable is not None:
        path = shutil.which(executable)
        if path is None:
            raise RenderError(
                f"There is no Blender executable at {executable}. Give --blender the path of one, "
                "or leave the option out and reshift installs its own."
            )
        return _build_blender_command(path)
    try:
        python = _ensure_bpy_environment(cache_directory / "bpy-4.5", log_message)
        return [str(python), "-I", SCENE_SCRIPT]
    except subprocess.CalledProcessError as error:
        path = shutil.which("blender")
        if path is None:
            cause = " ".join(" ".join(error.stderr.splitlines()[-3:]).split())
            raise RenderError(
                f"Blender is missing: bpy could not be set up ({cause}), and there is no `blender` "
                "executable on the PATH. Install Blender from your system's packages or from "
                "blender.org, and name it with --blender if it is not on the PATH."
            ) from None
        log_message(f"bpy could not be set up here, so {path} renders instead.")
        return _build_blender_command(path)


def _build_blender_command(executable: str) -> list[str]:
    flags = ["--background", "--factory-startup", "--python-exit-code", "1"]
    return [executable, *flags, "--python", SCENE_SCRIPT, "--"]


def _ensure_bpy_environment(directory: Path, log_message: Callable[[str], None]) -> Path:
    python = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    marker_file = directory / "ready"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not (marker_file.exists() and python.exists()):
            log_message(f"Installing Blender's Python module (about 1 GB, once) in {directory}")
            shutil.rmtree(directory, ignore_errors=True)
            # uv finds a Python of this version on the machine, or fetches one.
            uv = [find_uv_bin(), "--quiet", "--no-cache"]
            for command in (
                [*uv, "venv", "--no-project", "--python", BPY_PYTHON, str(directory)],
                [*uv, "pip", "install", "--python", str(python), BPY_REQUIREMENT],
                [str(python), "-I", "-c", "import bpy"],
            ):
                subprocess.run(command, check=True, capture_output=True, text=True)
            marker_file.touch()
    return python
