"""One run, from a config to a finished run directory. It owns the target's true labels."""
