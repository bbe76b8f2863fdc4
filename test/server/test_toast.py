"""Vectors and other columns that are stored out of line, which the scan reads itself."""

import pytest

from cluster import Connection
from vectors import create, exact, point, routed, scanning, settings, text, value

DIMS = 1100
QUERY = f"'{point(-1, DIMS)}'"


@pytest.fixture
def items(conn: Connection) -> Connection:
    """Some vectors are inline, some compressed and some not; many have dead versions."""
    create(conn, 300, dims=DIMS)
    sparse = text([0] * (DIMS - 700) + [n % 97 + n / 1000 for n in range(700)])
    conn.execute(f"""
        ALTER TABLE items ADD note text, ALTER v SET STORAGE EXTENDED;
        UPDATE items SET v = v + v, note = repeat(md5(id::text), id) WHERE id % 3 = 0;
        UPDATE items SET v = '{sparse}' WHERE id % 20 = 0;
        UPDATE items SET v = '{text([1] * DIMS)}' WHERE id % 21 = 0;
        UPDATE items SET v = NULL WHERE id % 50 = 0;
        CREATE INDEX ON items USING fannroute (v, labels);
        CREATE INDEX ON items USING fannroute ((v::halfvec({DIMS})));
        SET fannroute.recall_target = 1;
        SET enable_sort = off""")
    return conn


def test_rows_are_those_of_the_exact_plan(items: Connection) -> None:
    for distance in (f"v <-> {QUERY}", f"v::halfvec({DIMS}) <-> {QUERY}"):
        for columns in ("id", f"note, {distance}, v, v <=> {QUERY}", "ctid, id"):
            query = f"SELECT {columns} FROM items ORDER BY {distance}, id LIMIT 300"
            expected = exact(items, query)
            # The first keeps few of the rows that wait, and reads the others again.
            for work_mem in ("64kB", "4MB"):
                with settings(items, {"work_mem": work_mem}):
                    assert routed(items, query) == expected


def test_scan_leaves_no_lock_on_the_toast_table(items: Connection) -> None:
    locks = """SELECT count(*) FROM pg_locks JOIN pg_class c ON c.oid = relation
               WHERE relnamespace = 'pg_toast'::regnamespace AND pid = pg_backend_pid()"""
    with scanning(items):
        items.execute(f"SELECT id FROM items ORDER BY v <-> {QUERY} LIMIT 5")
        assert value(items, locks) == 0


def test_vectors_can_be_copied(items: Connection) -> None:
    query = f"SELECT id, v, note FROM items ORDER BY v <-> {QUERY}, id LIMIT 50"
    with scanning(items):
        items.execute(f"CREATE TABLE copied AS {query}")
    expected = exact(items, query)
    items.execute("DROP TABLE items")
    assert items.execute(query.replace("items", "copied")).fetchall() == expected


def test_vectors_are_seen_as_stored(items: Connection) -> None:
    columns = "id, pg_column_size(v), pg_column_toast_chunk_id(v)"
    query = f"SELECT {columns} FROM items ORDER BY v <-> {QUERY}, id LIMIT 20"
    with settings(items, {"fannroute.recall_target": 1}):
        assert routed(items, query) == exact(items, query)
