"""Training batches, each a pure function of the seed and the step."""
