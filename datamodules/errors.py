class InputError(Exception):
    """Invalid input that the user can correct. The message names the cause and the fix."""
