"""Failures that a user can fix."""


class UnmurkError(Exception):
    """A bad input or setting. The message is one line that names the cause."""


class UnmurkWarning(UserWarning):
    """Something in the input that the output cannot keep."""
