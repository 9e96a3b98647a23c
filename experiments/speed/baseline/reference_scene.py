"""Runs in Blender's Python: the same scene under a sun lamp, with one render call per image."""

import json
import math
import runpy
import sys
from pathlib import Path

import bpy


def main() -> None:
    job = json.loads(Path(sys.argv[-1]).read_text(encoding="utf-8"))
    scene = runpy.run_path(job["scene"])
    bpy.ops.wm.read_factory_settings(use_empty=True)
    meshes = scene["build_meshes"]()
    scene["configure_scene"](job["size"], 1, job["samples"])
    bpy.context.scene.cycles.property_unset("sampling_pattern")
    bpy.context.scene.render.image_settings.file_format = "PNG"

    tree = bpy.data.materials["grey"].node_tree
    kinds = ("BsdfDiffuse", "Emission", "AddShader")
    diffuse, emission, shader_sum = (tree.nodes.new(f"ShaderNode{kind}") for kind in kinds)
    emission.inputs["Strength"].default_value = scene["AMBIENT"]
    tree.links.new(diffuse.outputs[0], shader_sum.inputs[0])
    tree.links.new(emission.outputs[0], shader_sum.inputs[1])
    tree.links.new(shader_sum.outputs[0], tree.nodes["Material Output"].inputs["Surface"])
    sun = scene["add_object"]("sun", bpy.data.lights.new("sun", "SUN"))
    sun.data.energy, sun.data.angle = scene["LIGHT_INTENSITY"], 0

    (tile,) = scene["create_tiles"](1, meshes["cube"])
    tile.visible_shadow = False
    for pose in job["poses"]:
        scene["apply_pose"](tile, pose, meshes)
        sun.rotation_euler = (
            *[math.radians(scene["LIGHT_TILT_DEGREES"])] * 2,
            math.radians(pose["light_degrees"]),
        )
        bpy.context.scene.render.filepath = str(Path(job["out"], pose["path"]))
        bpy.ops.render.render(write_still=True)


if __name__ == "__main__":
    main()
