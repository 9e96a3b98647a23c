"""Backbones, CPU kernels, out-of-distribution detection, and the deployed model."""
