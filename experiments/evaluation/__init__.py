"""Evaluation against the target's true labels. Nothing here affects training."""
