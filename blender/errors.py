class RenderError(Exception):
    """A rendering error that the user can correct. The message names the cause and the fix."""
