"""The baselines: each job as public code or a short script implements it."""
