"""SIGKILL at random moments of builds, inserts, seals, merges and VACUUM."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

import psycopg
import pytest

from cluster import Cluster, Connection, Settings
from pages import NEXT_ID, metapage
from stress import (
    CALIBRATE,
    COMPACT,
    CREATE_INDEX,
    INDEX,
    VERIFY,
    Window,
    check_index,
    check_rows,
    check_searches,
    index_pages,
    insert_sql,
    prefer_index,
    repeating,
    scaled,
    seeded,
    server,
    statistic,
)
from vectors import create

ROWS = 1000
# With so little memory, WAL and pages reach the files in the middle of a statement.
SETTINGS: Settings = {"shared_buffers": "1MB", "wal_buffers": "32kB", "max_wal_size": "64MB"}
# What runs beside the writer; with none, the writer seals and merges as fast as it can.
ACTIVITIES = {
    "insert": None,
    "build": f"REINDEX INDEX {INDEX}",
    "concurrent build": f"REINDEX INDEX CONCURRENTLY {INDEX}",
    "compact": COMPACT,
    "calibrate": CALIBRATE,
    "VACUUM": "VACUUM items",
}
LONGEST_WAIT = 0.35
CRASHES_PER_VACUUM = 4


def _until_killed(action: Callable[[], object], pause: float) -> Callable[[], None]:
    def step() -> None:
        try:
            action()
        except psycopg.OperationalError as error:
            # A lost connection has no SQLSTATE.
            if error.sqlstate is not None:
                raise
        time.sleep(pause)

    return step


def _crash_during(cluster: Cluster, window: Window, statement: str | None, wait: float) -> None:
    chance = seeded(window.ids)
    with (
        contextlib.closing(cluster.connect()) as writer,
        contextlib.closing(cluster.connect()) as other,
    ):

        def write() -> None:
            if not writer.closed:
                window.slide(writer, chance.choice((1, 10, 50) if statement else (1, 50, 500)))

        with repeating(
            _until_killed(write, 0.01 if statement else 0),
            _until_killed(
                partial(other.execute, statement or "CHECKPOINT"), 0 if statement else 0.1
            ),
        ):
            time.sleep(wait)
            assert not writer.closed, "the server died by itself"
            cluster.crash(kill=True)
    cluster.start()


def _drop_invalid_indexes(conn: Connection) -> None:
    invalid = "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid"
    for (name,) in conn.execute(invalid).fetchall():
        conn.execute(f"DROP INDEX {name}")


def test_no_committed_row_is_lost(capsys: pytest.CaptureFixture[str]) -> None:
    crashes, chance, window = scaled(12, 1000), seeded("crash"), Window(ROWS)
    activities: Counter[str] = Counter()
    drafts: Counter[str] = Counter()
    started, sizes = time.monotonic(), []

    with server(SETTINGS) as cluster:
        with cluster.connect() as conn:
            conn.execute("CREATE EXTENSION pageinspect")
            create(conn, ROWS)
            conn.execute(CREATE_INDEX)
            next_id = metapage(conn).read(0, NEXT_ID, 8)

        for number in range(crashes):
            activity = list(ACTIVITIES)[number % len(ACTIVITIES)]
            _crash_during(cluster, window, ACTIVITIES[activity], chance.uniform(0, LONGEST_WAIT))
            activities[activity] += 1
            with cluster.connect() as conn:
                drafts.update(name for name, id in metapage(conn).drafts().items() if id >= next_id)
                _drop_invalid_indexes(conn)
                prefer_index(conn).execute(VERIFY)
                found = check_rows(conn)
                assert found in (list(window.ids), list(window.attempted)), f"crash {number}"
                window.ids = window.attempted = range(found[0], found[-1] + 1)
                if number % CRASHES_PER_VACUUM == 0:
                    check_searches(conn)
                    conn.execute("VACUUM items")
                    assert statistic(conn, "live_rows") == ROWS
                    sizes.append(index_pages(conn))
                next_id = metapage(conn).read(0, NEXT_ID, 8)
        assert "terminated by signal" not in cluster.log()

    assert window.ids.start > 1, "nothing was committed"
    with capsys.disabled() if crashes > 100 else contextlib.nullcontext():
        print(
            f"\n{crashes} crashes in {time.monotonic() - started:.0f} s, with no row lost"
            f"\nrows committed: {window.ids.start - 1}\ncrashes during: {dict(activities)}"
            f"\nfiles left half written: {dict(drafts)}\nlargest index: {max(sizes)} pages"
        )


def test_an_unlogged_index_is_emptied_with_its_table(cluster: Cluster) -> None:
    with cluster.connect() as conn:
        create(conn, ROWS, kind="UNLOGGED TABLE")
        conn.execute(CREATE_INDEX)
    cluster.restart()
    with cluster.connect() as conn:
        assert len(check_index(conn)) == ROWS

    cluster.crash(kill=True)
    cluster.start()
    with cluster.connect() as conn:
        assert check_index(conn) == []
        assert conn.execute("TABLE fannroute.benchmark").fetchall() == []
        conn.execute(insert_sql(1, 2 * ROWS))
        conn.execute("VACUUM items")
        assert len(check_index(conn)) == 2 * ROWS


def test_a_build_that_skips_the_wal_survives() -> None:
    with server({"wal_level": "minimal", "max_wal_senders": 0, "wal_skip_threshold": 0}) as cluster:
        with cluster.connect() as conn, conn.transaction():
            create(conn, ROWS)
            conn.execute(CREATE_INDEX)
            conn.execute(insert_sql(ROWS + 1, ROWS))
        cluster.crash(kill=True)
        cluster.start()
        with cluster.connect() as conn:
            assert len(check_index(conn)) == 2 * ROWS
