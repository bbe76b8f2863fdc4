"""Each module's client gets a server of its own."""

import os
from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("documents", "server")

from server import SETTINGS, Server  # noqa: E402


@pytest.fixture(scope="module")
def server() -> Iterator[Server]:
    with pytest.MonkeyPatch.context() as environment, Server(SETTINGS) as server:
        # These could send a client to some other server.
        for name in [name for name in os.environ if name.startswith("PG")]:
            environment.delenv(name)
        server.execute("CREATE EXTENSION fannroute CASCADE")
        yield server
