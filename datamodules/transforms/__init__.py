"""Batched image transforms that run on the images' device."""
