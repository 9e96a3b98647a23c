"""`reshift particles`: from a camera's frames to counts, sizes and orientations."""
