"""How a command ends: the one exception that is shown to the user without a traceback."""

import signal
import sys
from collections.abc import Callable


class BenchError(Exception):
    """Bad input or a missing prerequisite. The message names the cause."""


def run_command(main: Callable[[], None]) -> None:
    """Run a module's `main`, and exit with a plain message if it fails or is stopped."""
    # Unwinding stops the server.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
