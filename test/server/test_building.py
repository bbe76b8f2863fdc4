"""CREATE INDEX: its workers, its progress, and its memory."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import Connection, wait_until
from pages import OWNER, PAYLOAD, SEGMENT_REF, SEGMENTS, metapage
from stress import COMPACT, INDEX, LONG_ROW_LABELS, VERIFY, statistic
from vectors import Search, check, check_exact, create, point, settings, value

ROWS = 20_000
PLAIN = f"{INDEX} ON items USING fannroute (v, labels, cluster)"
GRAPH = f"{INDEX} ON items USING fann_postfilter (v, labels) WITH (postfilter_build_width = 32)"


def notices(conn: Connection, statement: str) -> str:
    """Run a statement, and return what it said, debugging messages included."""
    said: list[str] = []

    def note(notice: psycopg.errors.Diagnostic) -> None:
        said.append(notice.message_primary or "")

    conn.add_notice_handler(note)
    with settings(conn, {"client_min_messages": "debug1"}):
        conn.execute(statement)
    conn.remove_notice_handler(note)
    return "\n".join(said)


def build(conn: Connection, definition: str, workers: int) -> list[int]:
    """Return how many workers each parallel step got."""
    conn.execute(f"DROP INDEX IF EXISTS {INDEX}")
    conn.execute(f"ALTER TABLE items SET (parallel_workers = {workers})")
    return [
        int(count)
        for count in re.findall(r"launched (\d+) of", notices(conn, f"CREATE INDEX {definition}"))
    ]


def contents(conn: Connection) -> list[str]:
    """A digest of each segment's data file."""
    meta = metapage(conn)
    digests = []
    for segment in range(statistic(conn, "segments")):
        file = SEGMENT_REF.unpack_from(meta.data, SEGMENTS + segment * SEGMENT_REF.size)[0]
        digests.append(
            value(
                conn,
                f"""SELECT md5(string_agg(substr(page, {PAYLOAD + 1}), '' ORDER BY block))
                    FROM generate_series(0, pg_relation_size('{INDEX}') / 8192 - 1) AS block,
                         get_raw_page('{INDEX}', block) AS page
                    WHERE substr(page, {OWNER + 1}, 8) = %s""",
                [file.to_bytes(8, "little")],
            )
        )
    assert None not in digests
    return digests


def test_workers_change_nothing(conn: Connection) -> None:
    create(conn, ROWS)
    conn.execute(f"""
        CREATE EXTENSION pageinspect;
        UPDATE items SET v = NULL WHERE id % 1000 = 0;
        UPDATE items SET labels = ARRAY(SELECT generate_series(1, 10 * {LONG_ROW_LABELS}))
        WHERE id % 5000 = 1""")
    conn.execute("VACUUM items")
    assert build(conn, PLAIN, 0) == []
    alone = contents(conn)
    for how in ("", "CONCURRENTLY"):
        assert build(conn, f"{how} {PLAIN}", 2) == [2, 2]
        assert contents(conn) == alone
    with settings(conn, {"max_parallel_workers": 0}):
        assert build(conn, PLAIN, 2) == [0, 0]
    assert contents(conn) == alone
    counts = "SELECT array_agg(reltuples) FROM pg_class WHERE relname IN ('items', %s)"
    assert value(conn, counts, [INDEX]) == [ROWS, ROWS]
    conn.execute(VERIFY)


def test_spilling_changes_nothing(conn: Connection) -> None:
    create(conn, 10_000)
    # At the least memory, neither the terms nor the copies of the codes fit.
    conn.execute("""
        CREATE EXTENSION pageinspect;
        UPDATE items SET labels = ARRAY(SELECT (id * n + n) % 997 FROM generate_series(1, 60) n)""")
    copious = f"{PLAIN} WITH (ivf_copies = 100)"
    build(conn, copious, 0)
    in_memory = contents(conn)
    conn.execute("SET maintenance_work_mem = '64kB'")
    build(conn, copious, 0)
    assert contents(conn) == in_memory


def test_graphs_are_cut_to_fit_the_memory(conn: Connection) -> None:
    create(conn, 3000)
    # Labels count too: at the least memory, about 2,300 such rows fit.
    conn.execute("""
        UPDATE items SET labels = labels || ARRAY(SELECT generate_series(100, 640));
        CREATE EXTENSION pageinspect;
        SET maintenance_work_mem = '1MB'""")
    assert "built in 2 segments" in notices(conn, f"CREATE INDEX {GRAPH}")
    conn.execute(COMPACT)
    halves = contents(conn)
    assert len(halves) == 2
    assert build(conn, GRAPH, 2) == [2, 2, 2]
    assert contents(conn) == halves
    conn.execute(VERIFY)
    assert sum(check(conn, Search(query=f"'{point(-n)}'")) for n in range(1, 21)) >= 18

    with settings(conn, {"maintenance_work_mem": "64MB"}):
        conn.execute(COMPACT)
    assert statistic(conn, "segments") == 1

    # Too large to rewrite in this memory, until enough of it is dead.
    conn.execute("DELETE FROM items WHERE id % 100 < 21")
    assert "not enough memory to rewrite" in notices(conn, "VACUUM items")
    check_exact(conn, Search())
    conn.execute("DELETE FROM items WHERE id % 100 < 50")
    assert "not enough memory" not in notices(conn, "VACUUM items")
    assert statistic(conn, "dead_rows") == 0
    conn.execute(VERIFY)


def test_error_in_a_worker_fails_the_build(conn: Connection) -> None:
    create(conn, ROWS)
    # The leader dawdles, so that a worker is sure to get some rows.
    conn.execute("""
        CREATE FUNCTION picky(id int, leader int) RETURNS int IMMUTABLE PARALLEL SAFE
        LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(0.01);
            RETURN id / (pg_backend_pid() = leader)::int;
        END $$""")
    picky = f"{INDEX} ON items USING fannroute (v, picky(id, {conn.info.backend_pid}))"
    with pytest.raises(psycopg.errors.DivisionByZero) as caught:
        build(conn, picky, 2)
    assert "parallel worker" in (caught.value.diag.context or "")
    assert build(conn, PLAIN, 2) == [2, 2]
    conn.execute(VERIFY)


def test_progress(connect: Callable[..., Connection]) -> None:
    conn, watcher = connect(), connect()
    create(conn, ROWS)
    conn.execute("""
        CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            IF id = 5001 THEN PERFORM pg_advisory_lock(1); END IF;
            RETURN id % 10;
        END $$""")
    view = "SELECT phase, tuples_done, tuples_total FROM pg_stat_progress_create_index"
    view += f" WHERE pid = {conn.info.backend_pid}"
    watcher.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(conn.execute, "CREATE INDEX ON items USING fannroute (v, gate(id))")
        try:
            stopped = ("building index: scanning table", 5000, 0)
            wait_until(lambda: watcher.execute(view).fetchone() == stopped, "the scan to stop")
        finally:
            watcher.execute("SELECT pg_advisory_unlock(1)")
        seen = []
        while not done.done():
            seen += watcher.execute(view).fetchall()
        done.result()

    names = """SELECT array_agg('building index: ' || pg_indexam_progress_phasename(oid, phase))
               FROM pg_am, generate_series(2, 21) AS phase WHERE amname = 'fannroute'"""
    later = {phase for phase, rows, total in seen if 0 <= rows <= total == ROWS}
    assert later
    assert later <= set(value(conn, names))
