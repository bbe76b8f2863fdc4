"""A full disk, an error or a timeout in any phase loses no row, and leaks nothing."""

import contextlib
import re
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest

from cluster import Cluster, Connection, wait_until
from pages import PAGE, metapage
from stress import (
    CALIBRATE,
    COMPACT,
    CREATE_INDEX,
    INDEX,
    VERIFY,
    Connect,
    Window,
    check_index,
    index_pages,
    insert_sql,
    prefer_index,
    scaled,
    seeded,
    server,
    statistic,
)
from vectors import Search, create, settings, value

ROWS = 3000
MEGABYTE = 2**20
# What the caches of catalogs, plans and segments may grow by.
MEMORY_SLACK = MEGABYTE // 2

SEARCHES = "SELECT count(*) FROM (TABLE items LIMIT {}) AS probe, LATERAL ({}) AS nearest"
PHASES = {
    "build": f"REINDEX INDEX {INDEX}",
    "insert": insert_sql(10**6, ROWS),
    "compact": COMPACT,
    "calibrate": CALIBRATE,
    "verify": VERIFY,
    "ANALYZE": "ANALYZE items",
    "VACUUM": "VACUUM items",
    "search": SEARCHES.format(ROWS, Search("labels && '{1,2,5}'", query="probe.v").sql),
    "widening": SEARCHES.format(200, Search("id % 500 + 0 = 0", query="probe.v").sql),
}


def _times_out(conn: Connection, statement: str, seconds: float) -> bool:
    """The session's locks outlast the statement, as far as PostgreSQL has a say."""
    try:
        conn.execute(f"SET statement_timeout = {max(1, round(1000 * seconds))}")
        if statement.startswith("VACUUM"):
            conn.execute(statement)
        else:
            conn.execute("BEGIN; SAVEPOINT attempt")
            conn.execute(statement)
    except psycopg.errors.QueryCanceled:
        return True
    return False


def _end_attempt(conn: Connection) -> None:
    """Even this can run into a timeout of a millisecond."""
    while True:
        with contextlib.suppress(psycopg.errors.QueryCanceled):
            conn.rollback()
            conn.execute("RESET statement_timeout")
            return


def _check_nothing_is_held(observer: Connection, pid: int) -> None:
    locks = "SELECT count(*) FROM pg_locks WHERE pid = %s AND locktype IN ('page', 'extend')"
    pins = f"""SELECT count(*) FROM pg_buffercache WHERE pinning_backends > 0 AND relfilenode
               IN (pg_relation_filenode('{INDEX}'), pg_relation_filenode('items'))"""
    assert value(observer, locks, [pid]) == 0
    # The background writer pins pages too.
    wait_until(lambda: value(observer, pins) == 0, "the pins to go", timeout=10)


def _memory(conn: Connection) -> tuple[int, int]:
    """Bytes in memory contexts, and in all: CRoaring calls malloc."""
    status = Path(f"/proc/{conn.info.backend_pid}/status").read_text()
    (kilobytes,) = re.findall(r"RssAnon:\s*(\d+)", status)
    contexts = value(conn, "SELECT sum(total_bytes)::int8 FROM pg_backend_memory_contexts")
    return contexts, 1024 * int(kilobytes)


def _is_sanitized(conn: Connection) -> bool:
    return "libasan" in Path(f"/proc/{conn.info.backend_pid}/maps").read_text()


@pytest.mark.parametrize("phase", PHASES)
def test_timeouts(conn: Connection, connect: Connect, phase: str) -> None:
    victim, statement, window = prefer_index(connect()), PHASES[phase], Window(ROWS)
    warnings: list[str | None] = []
    victim.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    conn.execute("CREATE EXTENSION pg_buffercache")
    create(conn, ROWS)
    conn.execute(CREATE_INDEX)

    def attempt(seconds: float) -> bool:
        if phase in ("compact", "VACUUM") and statistic(conn, "unmerged_rows") == 0:
            window.slide(conn, ROWS // 3)
        timed_out = _times_out(victim, statement, seconds)
        _check_nothing_is_held(conn, victim.info.backend_pid)
        _end_attempt(victim)
        return timed_out

    attempt(600)
    start = time.monotonic()
    attempt(600)
    duration, chance, count = time.monotonic() - start, seeded(phase), scaled(5, 200)
    contexts, resident = _memory(victim)
    timeouts = sum(attempt(duration * (i + chance.random()) / count) for i in range(count))
    attempt(600)

    assert timeouts > 0
    assert warnings == []
    assert _memory(victim)[0] < contexts + MEMORY_SLACK
    # AddressSanitizer holds on to freed memory.
    assert _is_sanitized(victim) or _memory(victim)[1] < resident + 16 * MEGABYTE
    assert check_index(victim) == list(window.ids)


@pytest.mark.parametrize("statement", [COMPACT, "VACUUM items"], ids=["compact", "VACUUM"])
def test_cancelled_merges_leak_no_space(conn: Connection, connect: Connect, statement: str) -> None:
    victim, window = connect(), Window(ROWS)
    conn.execute("CREATE EXTENSION pageinspect")
    create(conn, ROWS)
    conn.execute(CREATE_INDEX)
    window.slide(conn, ROWS // 2)
    before, abandoned = index_pages(conn), set()

    for attempt in range(100):
        timed_out = _times_out(victim, statement, 0.004 * 1.5**attempt)
        _end_attempt(victim)
        abandoned.add(metapage(conn).drafts().get("major"))
        if not timed_out:
            break
    assert len(abandoned - {None}) >= 2
    # Room for the one merge that ended, with its sealed tail, maps and calibration.
    assert index_pages(conn) <= before + metapage(conn).largest_segment_pages() + 40
    assert check_index(conn) == list(window.ids)


def test_running_out_of_temporary_space(conn: Connection) -> None:
    window = Window(4 * ROWS)
    create(conn, 4 * ROWS)
    conn.execute(CREATE_INDEX.replace("'all'", "'ivf'"))
    window.slide(conn, 2 * ROWS)
    with settings(conn, {"maintenance_work_mem": "1MB", "temp_file_limit": "16kB"}):
        for statement in (COMPACT, "VACUUM items", f"REINDEX INDEX {INDEX}"):
            with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
                conn.execute(statement)
    assert check_index(conn) == list(window.ids)
    conn.execute("VACUUM items")
    assert statistic(conn, "unmerged_rows") == 0
    assert check_index(conn) == list(window.ids)


@pytest.fixture(scope="module")
def small_wal_files() -> Iterator[Cluster]:
    """So that a limit on the size of files, from a megabyte up, spares the WAL."""
    with server({}) as cluster:
        cluster.stop()
        cluster.run("pg_resetwal", "--wal-segsize=1", cluster.data)
        cluster.start()
        yield cluster


@contextlib.contextmanager
def _full_disk(cluster: Cluster, conn: Connection, spare_pages: int) -> Iterator[None]:
    """For this backend, the index can grow by only so much."""
    size = PAGE * (index_pages(conn) + spare_pages)
    assert size > max(MEGABYTE, 2 * value(conn, "SELECT pg_relation_size('items')"))
    # As the server's user, who needs no privilege for it.
    limit = ("prlimit", f"--pid={conn.info.backend_pid}")
    cluster.run(*limit, f"--fsize={size}:")
    yield
    cluster.run(*limit, f"--fsize={resource.getrlimit(resource.RLIMIT_FSIZE)[0]}:")


@pytest.mark.parametrize("phase", ["insert", "compact", "VACUUM"])
def test_a_full_disk(small_wal_files: Cluster, phase: str) -> None:
    with small_wal_files.connect() as conn:
        conn.execute("DROP TABLE IF EXISTS items")
        create(conn, ROWS)
        # The last column makes the index outgrow the table, and so fail first.
        conn.execute(f"""
            CREATE OR REPLACE FUNCTION spread(id int) RETURNS int[] IMMUTABLE
                RETURN ARRAY(SELECT generate_series(id % 100, id % 100 + 80));
            CREATE INDEX {INDEX} ON items USING fannroute (v, labels, spread(id))
                WITH (engines = 'all')""")
        window = Window(ROWS)
        window.slide(conn, ROWS // 4)

        size = index_pages(conn)
        for spare_pages in range(0, 60, scaled(12, 1)):
            spare_pages -= index_pages(conn) - size
            full = pytest.raises(psycopg.Error, match="could not extend file")
            with _full_disk(small_wal_files, conn, spare_pages), full:
                if phase != "insert":
                    conn.execute(PHASES[phase])
                while phase == "insert":
                    window.slide(conn, 10)
            conn.execute(VERIFY)
        assert check_index(conn) == list(window.ids)

        conn.execute("VACUUM items")
        assert check_index(conn) == list(window.ids)
        after = index_pages(conn)
        conn.execute(f"REINDEX INDEX {INDEX}")
        # The sources and the result of one merge; the failures left nothing.
        assert after <= size + max(60, index_pages(conn)) + 60 * (phase == "insert") + 10
