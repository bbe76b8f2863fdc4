"""The one exception that is shown to the user without a traceback."""


class BenchError(Exception):
    """Bad input or a missing prerequisite. The message names the cause."""
