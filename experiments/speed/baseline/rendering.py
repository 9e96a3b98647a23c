"""Start `reference_scene.py` in the Blender that reshift uses."""

import json
from pathlib import Path

from blender.config import RenderConfig
from blender.poses import sample_poses
from blender.runtime import SCENE_SCRIPT, build_scene_command
from datamodules.io.storage import get_cache_directory


def build_reference_command(config: RenderConfig, directory: Path) -> list[str]:
    job = {"scene": SCENE_SCRIPT, "size": config.size, "samples": config.samples}
    job |= {"poses": [pose._asdict() for pose in sample_poses(config)], "out": str(directory)}
    directory.mkdir()
    (directory / "job.json").write_text(json.dumps(job), encoding="utf-8")
    script = str(Path(__file__).with_name("reference_scene.py"))
    command = build_scene_command(None, get_cache_directory(), print)
    command[command.index(SCENE_SCRIPT)] = script
    return [*command, str(directory / "job.json")]
