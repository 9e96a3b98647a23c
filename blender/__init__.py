"""Render labelled sets of simple shapes with Blender."""
