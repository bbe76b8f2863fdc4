"""Races inside the index's own code, where an isolation spec cannot hold a session."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import Connection
from overtaking import overtake_cursor, overtake_searches
from stress import (
    COMPACT,
    CREATE_INDEX,
    INDEX,
    Connect,
    Window,
    check_index,
    insert_sql,
    repeating,
    scaled,
    seeded,
    statistic,
)
from vectors import create, value

ROWS = 2000


@pytest.fixture
def items(conn: Connection) -> Iterator[Connection]:
    create(conn, ROWS)
    conn.execute(CREATE_INDEX)
    yield conn
    check_index(conn)


def test_a_cursor_outlives_its_segments(items: Connection, connect: Connect) -> None:
    overtake_cursor(items, connect(), lambda: None)


def test_a_search_outlives_its_segments(items: Connection, connect: Connect) -> None:
    overtake_searches(items, connect(), lambda: None)


def test_inserters_seal_while_vacuum_holds_segments(items: Connection, connect: Connect) -> None:
    window, vacuum = Window(ROWS), connect()
    window.slide(items, 1500)
    vacuum.execute("SET vacuum_cost_delay = 1; SET vacuum_cost_limit = 5")
    holds = f"""SELECT array_agg(page ORDER BY page) FROM pg_locks WHERE mode = 'ShareLock'
                AND locktype = 'page' AND pid = {vacuum.info.backend_pid}"""
    seals = 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(vacuum.execute, "VACUUM items")
        while not running.done():
            held, tail = value(items, holds), statistic(items, "tail_rows")
            window.slide(items, 50)
            sealed = statistic(items, "tail_rows") < tail
            seals += bool(sealed and held and held == value(items, holds))
            items.execute("SELECT pg_sleep(0.002)")
        running.result()
    assert seals > 0
    # A dead row that a merge had copied would now share its TID with a new one.
    window.slide(items, ROWS)
    assert check_index(items) == list(window.ids)


def test_many_inserters(items: Connection, connect: Connect) -> None:
    batches = scaled(20, 1000)

    def insert(number: int) -> None:
        conn = connect()
        for batch in range(number, batches * 4, 4):
            conn.execute(insert_sql(ROWS + 1 + batch * 100, 100))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(insert, range(4)))
    assert statistic(items, "segments") > 1
    assert check_index(items) == list(range(1, ROWS + 1 + batches * 400))


@pytest.mark.parametrize(
    "statements",
    [
        [f"DROP INDEX CONCURRENTLY {INDEX}", CREATE_INDEX.replace("INDEX", "INDEX CONCURRENTLY")],
        [f"REINDEX INDEX CONCURRENTLY {INDEX}"],
        [f"REINDEX INDEX {INDEX}"],
        ["VACUUM FULL items"],
        ["CLUSTER items USING items_pkey"],
        [COMPACT],
    ],
    ids=lambda statements: " ".join(statements[-1].split()[:3]),
)
def test_rebuilds_under_writes(items: Connection, connect: Connect, statements: list[str]) -> None:
    window, writer, toucher, chance = Window(ROWS), connect(), connect(), seeded("rebuild")

    def write() -> None:
        window.slide(writer, chance.choice((1, 20, 300)))
        writer.execute("SELECT pg_sleep(0.005)")

    def touch() -> None:
        """HOT updates, of one row at a time so as not to deadlock."""
        toucher.execute("UPDATE items SET cluster = 0 WHERE id = %s", [chance.choice(window.ids)])
        toucher.execute("SELECT pg_sleep(0.002)")

    for _ in range(scaled(1, 30)):
        with repeating(write, touch):
            for statement in statements:
                items.execute(statement)
        assert check_index(items) == list(window.ids)
        items.execute("VACUUM items")
