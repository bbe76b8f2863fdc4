"""What the tests of writes, crashes and damage share.

FANNROUTE_LONG=1 makes them run for minutes, and FANNROUTE_SEED changes their choices.
"""

import contextlib
import os
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from cluster import Cluster, Connection, Settings
from conftest import CREATE_EXTENSION, SETTINGS
from vectors import DIMS, Search, check, check_exact, exact, routed, settings, value

LONG = os.environ.get("FANNROUTE_LONG") == "1"
SEED = int(os.environ.get("FANNROUTE_SEED", "0"))

Connect = Callable[..., Connection]

INDEX = "items_index"
CREATE_INDEX = f"CREATE INDEX {INDEX} ON items USING fannroute (v, labels) WITH (engines = 'all')"
COMPACT = f"SELECT fannroute.compact('{INDEX}')"
CALIBRATE = f"SELECT fannroute.calibrate('{INDEX}')"
VERIFY = f"SELECT fannroute.verify('{INDEX}')"

# A row with so many labels is longer than a page of the tail.
LONG_ROW_LABELS = 1100
FILTERS = ("true", "labels @> '{1}'", "labels && '{5,9}'", "labels @> '{2,4}'", "labels @> '{100}'")


def scaled(quick: int, long: int) -> int:
    return long if LONG else quick


def seeded(name: object) -> random.Random:
    return random.Random(f"{SEED} {name}")


@contextlib.contextmanager
def server(changes: Settings) -> Iterator[Cluster]:
    """Like the fixture `cluster`, for settings that must be there from the start."""
    with Cluster({**SETTINGS, "autovacuum": False, **changes}) as cluster:
        with cluster.connect() as conn:
            conn.execute(CREATE_EXTENSION)
        try:
            yield cluster
        finally:
            print(f"--- log of {cluster.directory}\n{cluster.log()[-5000:]}")


def prefer_index(conn: Connection) -> Connection:
    """Have searches take our scan, however small or bloated the table."""
    conn.execute("SET enable_sort = off; SET jit = off")
    return conn


def insert_sql(first: int, count: int, table: str = "items", dims: int = DIMS) -> str:
    """Rows made by the server, which is quick. A few are long, and a few have no vector."""
    return f"""
        INSERT INTO {table} (id, cluster, labels, v)
        SELECT id, id % 20,
            ARRAY[1 + id % 3, 4 + id % 7]
                || ARRAY(SELECT generate_series(100, 100 + {LONG_ROW_LABELS}) WHERE id % 251 = 0),
            CASE WHEN id % 101 <> 0 THEN ARRAY(
                SELECT hashint8(id * 4096::int8 + i) / 2e9::float8
                FROM generate_series(1, {dims}) AS i)::vector END
        FROM generate_series({first}, {first + count - 1}) AS id"""


class Window:
    """The ids in `items`, which has a fixed number of rows: the oldest make way for new ones."""

    def __init__(self, rows: int):
        self.ids = range(1, rows + 1)
        # What the table holds if the last statement took effect, though it was not answered.
        self.attempted = self.ids

    def slide(self, conn: Connection, count: int) -> None:
        self.attempted = range(self.ids.start + count, self.ids.stop + count)
        delete = f"DELETE FROM items WHERE id >= {self.ids.start} AND id < {self.attempted.start}"
        conn.execute(f"WITH deleted AS ({delete}) {insert_sql(self.ids.stop, count)}")
        self.ids = self.attempted


def statistic(conn: Connection, column: str, index: str = INDEX) -> Any:
    return value(conn, f"SELECT {column} FROM fannroute.statistics('{index}')")


def index_pages(conn: Connection, index: str = INDEX) -> int:
    return int(value(conn, f"SELECT pg_relation_size('{index}') / 8192"))


def check_searches(conn: Connection) -> None:
    """Every engine gives a right answer to every filter, and exact search the true one."""
    for where in FILTERS:
        search = Search(where)
        check_exact(conn, search)
        for route in ("auto", *statistic(conn, "engines")):
            with settings(conn, {"fannroute.engine": route}):
                check(conn, search)


def check_rows(conn: Connection, base: Search | None = None) -> list[int]:
    """A scan to the end finds each match once. Returns their ids, ascending."""
    search = replace(base or Search(), limit="ALL")
    found = sorted(row[0] for row in routed(conn, search.sql))
    assert found == sorted(row[0] for row in exact(conn, search.matches)), f"other rows: {search}"
    return found


def check_index(conn: Connection) -> list[int]:
    """All the checks, for an index that nobody is writing to. Returns the ids."""
    prefer_index(conn).execute(VERIFY)
    check_searches(conn)
    return check_rows(conn)


@contextlib.contextmanager
def repeating(*actions: Callable[[], object]) -> Iterator[None]:
    """Repeat each action in a thread for the length of a block; raise what they raise."""
    stop = threading.Event()

    def repeat(action: Callable[[], object]) -> None:
        action()
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        threads = [pool.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            stop.set()
    for thread in threads:
        thread.result()
