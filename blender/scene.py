"""Runs inside Blender's own Python, so it imports nothing from this project.

Reads the job file named last on the command line and renders its atlases: grids of objects under
an orthographic camera. A render call has a fixed cost, which an atlas amortises over its images.
"""

import json
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
from mathutils import Euler, Vector

# Objects are one unit across, and a rotated cube spans sqrt(3).
TILE_WIDTH = 2.0
CIRCLE_SEGMENTS = 128
AMBIENT, ALBEDO, LIGHT_INTENSITY = 0.1, 0.8, 2.5
LIGHT_TILT_DEGREES = -20


def create_material() -> Any:
    """Create a diffuse material lit by one directional light and an ambient term.

    With no shadows or bounces, Lambert's law gives the exact shading. The material applies it
    itself, in half the time that Cycles takes to sample a lamp.
    """
    material = bpy.data.materials.new("grey")
    material.use_nodes = True
    material.cycles.emission_sampling = "NONE"
    nodes, links = material.node_tree.nodes, material.node_tree.links
    kinds = ("NewGeometry", "VectorMath", "MapRange", "Emission")
    surface, cosine, brightness, emission = (nodes.new(f"ShaderNode{kind}") for kind in kinds)
    cosine.name, cosine.operation = "cosine", "DOT_PRODUCT"
    brightness.inputs["To Min"].default_value = AMBIENT
    brightness.inputs["To Max"].default_value = AMBIENT + ALBEDO * LIGHT_INTENSITY / math.pi
    output = next(node for node in nodes if node.type == "OUTPUT_MATERIAL")
    links.new(surface.outputs["Normal"], cosine.inputs[0])
    links.new(cosine.outputs["Value"], brightness.inputs["Value"])
    links.new(brightness.outputs[0], emission.inputs["Strength"])
    links.new(emission.outputs[0], output.inputs["Surface"])
    return material


def set_light_direction(degrees: float, tilt_degrees: float) -> None:
    direction = Vector((0, 0, 1))
    direction.rotate(Euler([math.radians(a) for a in (tilt_degrees, tilt_degrees, degrees)]))
    bpy.data.materials["grey"].node_tree.nodes["cosine"].inputs[1].default_value = direction


def build_meshes() -> dict[str, Any]:
    """At rest the cube is face on, and the camera looks along the others' axes."""
    builders = {
        "cube": lambda: bpy.ops.mesh.primitive_cube_add(size=1),
        "cylinder": lambda: bpy.ops.mesh.primitive_cylinder_add(
            vertices=CIRCLE_SEGMENTS, radius=0.5, depth=1
        ),
        "cone": lambda: bpy.ops.mesh.primitive_cone_add(
            vertices=CIRCLE_SEGMENTS, radius1=0.6, depth=1
        ),
        "sphere": lambda: bpy.ops.mesh.primitive_uv_sphere_add(
            segments=CIRCLE_SEGMENTS, ring_count=CIRCLE_SEGMENTS // 2, radius=0.6
        ),
        "torus": lambda: bpy.ops.mesh.primitive_torus_add(
            major_segments=CIRCLE_SEGMENTS, minor_segments=48, major_radius=0.45, minor_radius=0.22
        ),
        "pyramid": lambda: bpy.ops.mesh.primitive_cone_add(vertices=4, radius1=0.7, depth=1),
    }
    material = create_material()
    meshes = {}
    for shape, build in builders.items():
        build()
        template = bpy.context.active_object
        meshes[shape] = template.data
        template.data.materials.append(material)
        bpy.data.objects.remove(template)
    return meshes


def add_object(name: str, data: Any) -> Any:
    instance = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(instance)
    return instance


def configure_scene(size: int, columns: int, samples: int) -> None:
    scene = bpy.context.scene
    scene.camera = add_object("camera", bpy.data.cameras.new("camera"))
    scene.camera.location = (0, 0, 10)
    scene.camera.data.type = "ORTHO"
    scene.camera.data.ortho_scale = columns * TILE_WIDTH

    scene.render.engine = "CYCLES"
    scene.cycles.samples = samples
    scene.cycles.max_bounces = 0
    scene.cycles.use_denoising = False
    scene.cycles.use_adaptive_sampling = False
    with suppress(TypeError):  # Quicker than blue noise, which older Blenders lack anyway.
        scene.cycles.sampling_pattern = "TABULATED_SOBOL"
    scene.render.use_persistent_data = True
    scene.render.resolution_x = scene.render.resolution_y = columns * size
    scene.render.resolution_percentage = 100
    scene.render.dither_intensity = 0
    scene.render.image_settings.file_format = "BMP"
    scene.render.image_settings.color_mode = "RGB"
    scene.view_settings.view_transform = "Standard"


def create_tiles(columns: int, mesh: Any) -> list[Any]:
    """Create one object per tile, in row-major order."""
    centre = (columns - 1) / 2
    tiles = []
    for row in range(columns):
        for column in range(columns):
            tile = add_object("tile", mesh)
            tile.location = ((column - centre) * TILE_WIDTH, (centre - row) * TILE_WIDTH, 0)
            tiles.append(tile)
    return tiles


def apply_pose(tile: Any, pose: dict[str, Any], meshes: dict[str, Any]) -> None:
    tile.data = meshes[pose["shape"]]
    tile.rotation_euler = [math.radians(pose[f"{axis}_degrees"]) for axis in "xyz"]
    width = pose["scale"] / max(pose["aspect"], 1)  # A long object must stay within its tile.
    tile.scale = (width, width, width * pose["aspect"])


def main() -> None:
    job = json.loads(Path(sys.argv[-1]).read_text(encoding="utf-8"))
    bpy.ops.wm.read_factory_settings(use_empty=True)
    meshes = build_meshes()
    configure_scene(job["size"], job["columns"], job["samples"])
    tiles = create_tiles(job["columns"], meshes["cube"])
    for atlas in job["atlases"]:
        for index, tile in enumerate(tiles):
            tile.hide_render = index >= len(atlas["poses"])
            if not tile.hide_render:
                apply_pose(tile, atlas["poses"][index], meshes)
        pose = atlas["poses"][0]
        set_light_direction(
            pose["light_degrees"], pose.get("light_tilt_degrees", LIGHT_TILT_DEGREES)
        )
        bpy.context.scene.render.filepath = atlas["file"]
        bpy.ops.render.render(write_still=True)
        print(f"\n{job['done']}", flush=True)


if __name__ == "__main__":
    main()
