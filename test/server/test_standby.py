"""Standbys answer searches while the primary merges and reuses pages, and after promotion."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import psycopg
import pytest

from cluster import Cluster, Connection, wait_until
from overtaking import overtake_cursor, overtake_searches
from stress import (
    CALIBRATE,
    COMPACT,
    CREATE_INDEX,
    FILTERS,
    Window,
    check_index,
    check_rows,
    insert_sql,
    prefer_index,
    repeating,
    scaled,
    seeded,
    server,
)
from vectors import ROUTES, Search, check, create, value

ROWS = 2000


@dataclass(frozen=True)
class Pair:
    primary: Cluster
    standby: Cluster
    feedback: bool
    window: Window

    def catch_up(self) -> None:
        self.standby.catch_up(self.primary)


@pytest.fixture(scope="module", params=[True, False], ids=["feedback", "no feedback"])
def servers(request: pytest.FixtureRequest) -> Iterator[tuple[Cluster, Cluster, bool]]:
    # The standby stops if replay gives a page that differs from the primary's.
    with server({"wal_consistency_checking": "generic"}) as primary:
        changes = {"hot_standby_feedback": request.param, "max_standby_streaming_delay": "50ms"}
        with primary.standby(changes) as standby:
            yield primary, standby, request.param


@pytest.fixture
def pair(servers: tuple[Cluster, Cluster, bool]) -> Iterator[Pair]:
    """With a new table, whose index the standby has only from the WAL."""
    pair = Pair(*servers, Window(ROWS))
    with pair.primary.connect() as conn:
        conn.execute("DROP TABLE IF EXISTS items")
        create(conn, ROWS)
        # Truncation takes a lock that cancels the standby's queries, whatever the index.
        conn.execute(f"ALTER TABLE items SET (vacuum_truncate = off); {CREATE_INDEX}")
    pair.catch_up()
    yield pair
    print(pair.standby.log()[-5000:])
    assert "inconsistent page" not in pair.standby.log()


def test_a_cursor_outlives_its_segments(pair: Pair) -> None:
    with pair.primary.connect() as writer, pair.standby.connect() as reader:
        overtake_cursor(writer, reader, pair.catch_up)


def test_a_search_outlives_its_segments(pair: Pair) -> None:
    with pair.primary.connect() as writer, pair.standby.connect() as reader:
        overtake_searches(writer, reader, pair.catch_up)


def test_searches_beside_deletes_and_vacuum(pair: Pair) -> None:
    chance, answered = seeded("standby"), []
    readers = [prefer_index(pair.standby.connect())]

    def search(conn: Connection) -> None:
        conn.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        with conn.transaction():
            conn.execute(f"SET fannroute.engine = {chance.choice(ROUTES)}")
            recall = check(conn, Search(chance.choice(FILTERS)))
            assert len(check_rows(conn)) == ROWS
        answered.append(recall)

    def read() -> None:
        try:
            search(readers[-1])
        except psycopg.OperationalError as error:
            # What PostgreSQL does to any query whose rows the primary has removed.
            if "conflict with recovery" not in str(error) and not readers[-1].broken:
                raise
            readers[-1].close()
            readers.append(prefer_index(pair.standby.connect()))

    with pair.primary.connect() as writer, contextlib.ExitStack() as stack:
        stack.callback(lambda: readers[-1].close())
        with repeating(read):
            for _ in range(scaled(5, 400)):
                pair.window.slide(writer, chance.choice((10, 300, 900)))
                writer.execute(chance.choice(("VACUUM items", "VACUUM items", COMPACT, CALIBRATE)))
    pair.catch_up()
    assert answered
    assert "terminated by signal" not in pair.standby.log()
    assert "because of concurrent merges" not in pair.standby.log()
    with pair.standby.connect() as conn:
        assert check_index(conn) == list(pair.window.ids)


def test_feedback_keeps_a_snapshot_through_vacuum(pair: Pair) -> None:
    """Without feedback, the reader must be cancelled rather than miss its rows."""
    with pair.primary.connect() as writer, contextlib.closing(pair.standby.connect()) as reader:
        prefer_index(reader).execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = check_rows(reader)
        if pair.feedback:
            heard = "SELECT backend_xmin FROM pg_stat_replication"
            wait_until(lambda: value(writer, heard), "the standby's feedback")
        pair.window.slide(writer, ROWS)
        writer.execute("VACUUM items")
        pair.catch_up()
        if pair.feedback:
            assert check_rows(reader) == before
        else:
            with pytest.raises(psycopg.OperationalError):
                check_rows(reader)


def test_promotion(cluster: Cluster, standby: Cluster) -> None:
    window = Window(ROWS)
    with cluster.connect() as conn:
        create(conn, ROWS)
        conn.execute(CREATE_INDEX)
        create(conn, 100, table="unlogged", kind="UNLOGGED TABLE")
        conn.execute("CREATE INDEX ON unlogged USING fannroute (v, labels)")
        window.slide(conn, 800)
        conn.execute("VACUUM items")
        window.slide(conn, 800)
    standby.catch_up(cluster)
    cluster.crash()

    # This backend keeps what it cached before the promotion.
    with standby.connect() as conn:
        assert check_index(conn) == list(window.ids)
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            conn.execute(COMPACT)
        standby.promote()
        window.slide(conn, 800)
        conn.execute("VACUUM items")
        assert check_index(conn) == list(window.ids)
        conn.execute(insert_sql(1, 10, "unlogged"))
        assert check_rows(conn, Search(table="unlogged")) == list(range(1, 11))
