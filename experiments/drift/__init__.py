"""Compare a batch of new images with a run's pool. It needs only NumPy."""
