"""The package's exceptions. Their messages name the file, the parameter, the value and the remedy."""

EXIT_STATUS_BAD_INPUT = 2
"""The exit status for invalid input or usage, which restarting does not fix."""


class HierposeError(Exception):
    """An error that the user can correct. The command and the nodes print it without a traceback."""


class ModelUnavailableError(HierposeError):
    """A network cannot be downloaded or fails its self-test, so `auto` tries the next one."""
