"""Failures that a user can fix."""


class UnmurkError(Exception):
    """A bad input or setting. The message is one line that names the cause."""
