"""Stages, and the Trainer, checkpoints and loggers that run them."""
