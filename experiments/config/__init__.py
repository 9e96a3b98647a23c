"""A run's configuration. Nothing here imports torch."""
