"""Fixtures: a database in a shared server, or whole clusters to stop and break."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

import pytest

from cluster import Cluster, Connection, Settings

# The kernel outlives every crash that a test can cause, so fsync buys nothing.
SETTINGS: Settings = {"fsync": False, "log_line_prefix": "%m [%p] %b: "}
CREATE_EXTENSION = "CREATE EXTENSION fannroute CASCADE"

_database_numbers = itertools.count()


def _show_log(cluster: Cluster, start: int = 0) -> None:
    """pytest shows what is printed only for tests that fail."""
    print(f"--- log of {cluster.directory}\n{cluster.log()[start:][-20_000:]}")


@pytest.fixture(scope="session")
def shared_cluster() -> Iterator[Cluster]:
    """One server for all tests that neither stop nor configure it."""
    with Cluster(SETTINGS) as cluster:
        with cluster.connect("template1") as conn:
            conn.execute(CREATE_EXTENSION)
        yield cluster


@pytest.fixture
def connect(shared_cluster: Cluster) -> Iterator[Callable[..., Connection]]:
    """Opens connections to this test's own database; takes Cluster.connect's keywords."""
    name = f"test_{next(_database_numbers)}"
    log_start = len(shared_cluster.log())
    with shared_cluster.connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
    with contextlib.ExitStack() as opened:
        yield lambda **options: opened.enter_context(
            contextlib.closing(shared_cluster.connect(name, **options))
        )
    _show_log(shared_cluster, log_start)
    with shared_cluster.connect() as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def conn(connect: Callable[..., Connection]) -> Connection:
    """An autocommit connection to an empty database that has the extension."""
    return connect()


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    """This test's own running server, with the extension in its database `postgres`."""
    with Cluster(SETTINGS) as cluster:
        with cluster.connect() as conn:
            conn.execute(CREATE_EXTENSION)
        yield cluster
        _show_log(cluster)


@pytest.fixture
def standby(cluster: Cluster) -> Iterator[Cluster]:
    """A running streaming standby of `cluster`."""
    with cluster.standby() as standby:
        yield standby
        _show_log(standby)
