"""The default method as pure functions of arrays. `pipeline.py` calls them in order."""
