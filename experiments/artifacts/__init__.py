"""The files that a run stores, and their formats."""
