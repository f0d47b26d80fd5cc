"""The one error that is the user's to fix."""


class UserError(Exception):
    """Bad input or an unreachable cluster. Commands print the message alone and exit with status 2."""
