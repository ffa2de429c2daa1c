"""The error that the commands print as one message, with no traceback."""


class KerasrecError(ValueError):
    """A fault in the user's files, settings or environment. The message names the cause, and any fix."""
