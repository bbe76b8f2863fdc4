"""fannroute.index_stats and PostgreSQL's own counters, against independent counts."""

import pytest

from cluster import Connection
from vectors import Search, create, load, routed, value

LABELS = """
    WITH labels AS (SELECT count(DISTINCT id) AS n FROM items, unnest(labels) l GROUP BY l),
         shares AS (SELECT n::float8 / (SELECT count(*) FROM items) AS share FROM labels)
    SELECT (SELECT count(*) FROM items), count(*), (SELECT count(DISTINCT labels) FROM items),
           -sum(share * ln(share)), sum(share)
    FROM shares"""
REPORTED = """SELECT live_rows, label_cardinality, label_sets, label_entropy, labels_per_row
              FROM fannroute.index_stats"""
LAYOUT = (
    "SELECT live_rows, dead_rows, tail_rows, unmerged_rows, segments FROM fannroute.index_stats"
)


def test_label_statistics_follow_the_table(conn: Connection) -> None:
    create(conn, 2000)
    for commands in (
        ["CREATE INDEX ON items USING fannroute (v, labels)"],
        ["INSERT INTO items SELECT -id, 0, ARRAY[100 + id % 50], v FROM items", "ANALYZE items"],
        ["DELETE FROM items WHERE labels && '{12,100}'", "VACUUM ANALYZE items"],
        ["INSERT INTO items VALUES (0, 0, '{999}', NULL), (9999, 0, NULL, NULL)", "ANALYZE"],
    ):
        for command in commands:
            conn.execute(command)
        assert conn.execute(REPORTED).fetchone() == pytest.approx(
            conn.execute(LABELS).fetchone(), rel=1e-4
        )


def test_row_counts(conn: Connection) -> None:
    create(conn, 2000)
    conn.execute("CREATE INDEX i ON items USING fannroute (v, labels)")
    assert conn.execute(LAYOUT).fetchone() == (2000, 0, 0, 0, 1)
    conn.execute("DELETE FROM items WHERE id <= 100")
    conn.execute("VACUUM items")
    load(conn, 30, first=2001)
    assert conn.execute(LAYOUT).fetchone() == (1930, 100, 30, 30, 1)
    conn.execute("SELECT fannroute.compact('i')")
    assert conn.execute(LAYOUT).fetchone() == (1930, 0, 0, 0, 1)


def test_empty_index(conn: Connection) -> None:
    create(conn, 0)
    conn.execute("CREATE INDEX ON items USING fann_ivf (v, labels); ANALYZE items")
    described = "SELECT engines, dimensions, live_rows, segments, lid_mean, label_cardinality"
    assert conn.execute(f"{described} FROM fannroute.index_stats").fetchall() == [
        (["prefilter", "ivf"], 16, 0, 0, None, 0)
    ]


@pytest.mark.parametrize("intrinsic", [2, 4, 8])
def test_lid_finds_the_dimension_of_a_subspace(conn: Connection, intrinsic: int) -> None:
    conn.execute(f"""
        SELECT setseed(0.5);
        CREATE TABLE t AS SELECT (x || x || x || x)::vector({4 * intrinsic}) AS v FROM (
            SELECT array_agg(random_normal()) AS x
            FROM generate_series(1, 4000) id, generate_series(1, {intrinsic}) GROUP BY id) s;
        CREATE INDEX ON t USING fann_prefilter (v)""")
    for column in ("lid_mean", "lid_median"):
        lid = value(conn, f"SELECT {column} FROM fannroute.index_stats")
        assert lid == pytest.approx(intrinsic, rel=0.25)


def test_reltuples(conn: Connection) -> None:
    create(conn, 1000)
    counts = """SELECT array_agg(reltuples ORDER BY relname) FROM pg_class
                WHERE relname IN ('a', 'b', 'items')"""
    conn.execute("CREATE INDEX a ON items USING fannroute (v)")
    conn.execute("CREATE INDEX b ON items USING fannroute (v) WHERE id < 0")
    assert value(conn, counts) == [1000, 0, 1000]
    conn.execute("DELETE FROM items WHERE id > 900")
    conn.execute("VACUUM items")
    assert value(conn, counts) == [900, 0, 900]


def test_scans_are_counted(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("CREATE INDEX i ON items USING fannroute (v)")
    for _ in range(3):
        routed(conn, Search().sql)
    conn.execute("SELECT pg_stat_force_next_flush()")
    assert value(
        conn,
        """SELECT idx_scan = 3 AND idx_tup_fetch >= 30 AND idx_tup_read >= idx_tup_fetch
           FROM pg_stat_user_indexes WHERE indexrelname = 'i'""",
    )
