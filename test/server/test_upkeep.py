"""With no manual step, an index gets into shape, follows its data, and stops growing."""

from statistics import mean

from cluster import Cluster, Connection, wait_until
from pages import MAX_SEGMENTS
from stress import (
    CREATE_INDEX,
    FILTERS,
    INDEX,
    LONG,
    VERIFY,
    Window,
    check_index,
    check_rows,
    index_pages,
    prefer_index,
    scaled,
    statistic,
)
from vectors import ENGINES, Search, check, create, load, point, value

ROWS = 4000


def _wait_for_autovacuum(conn: Connection) -> None:
    conn.execute("SELECT pg_stat_force_next_flush()")
    tidy = f"unmerged_rows = 0 AND live_rows = {ROWS} AND label_cardinality IS NOT NULL"
    idle = "SELECT count(*) = 0 FROM pg_stat_progress_vacuum"
    wait_until(lambda: statistic(conn, tidy) and value(conn, idle), "autovacuum")


def test_autovacuum_alone_shapes_an_index_made_on_an_empty_table(cluster: Cluster) -> None:
    cluster.configure({"autovacuum_naptime": 1})
    with cluster.connect() as conn:
        create(prefer_index(conn), 0)
        conn.execute(f"ALTER TABLE items RESET (autovacuum_enabled); {CREATE_INDEX}")
        load(conn, ROWS)
        _wait_for_autovacuum(conn)
        engines = value(conn, "SELECT array_agg(DISTINCT engine) FROM fannroute.benchmark")
        calibration = value(conn, "SELECT max(calibration) FROM fannroute.benchmark")
        assert sorted(engines) == sorted(ENGINES)
        assert statistic(conn, "(segments, label_cardinality) = (1, 12)")
        searches = [Search(FILTERS[n % 4], query=f"'{point(-n)}'") for n in range(1, 61)]
        assert mean(check(conn, search) for search in searches) >= 0.93

        # Every row drifts to a new region, and gains a new label.
        shift = "array_fill(50, ARRAY[vector_dims(v)])::vector"
        conn.execute(f"UPDATE items SET v = v + {shift}, labels = labels || 100 + id % 5")
        _wait_for_autovacuum(conn)
        assert statistic(conn, "(segments, label_cardinality) = (1, 17)")
        assert value(conn, "SELECT min(calibration) FROM fannroute.benchmark") > calibration
        drifted = "(SELECT v FROM items WHERE id = {})"
        searches = [Search(FILTERS[n % 5], query=drifted.format(n)) for n in range(1, 61)]
        assert mean(check(conn, search) for search in searches) >= 0.93
        check_index(conn)


def test_the_size_levels_off(conn: Connection) -> None:
    window, sizes = Window(ROWS), []
    create(conn, ROWS)
    conn.execute(CREATE_INDEX.replace("'all'", "'ivf'"))
    for _ in range(scaled(12, 600)):
        # About when autovacuum would come.
        window.slide(conn, ROWS // 5)
        conn.execute("VACUUM items")
        sizes.append(index_pages(conn))
    assert check_index(conn) == list(window.ids)
    assert sizes[-1] <= 1.05 * sizes[len(sizes) // 2]
    conn.execute(f"REINDEX INDEX {INDEX}")
    assert sizes[-1] < 3 * index_pages(conn)


def insert_long_rows(conn: Connection, rows: int, labels: int) -> None:
    create(prefer_index(conn), 0)
    conn.execute(f"CREATE INDEX {INDEX} ON items USING fannroute (v, labels)")
    insert = "INSERT INTO items VALUES (%s, 0, ARRAY(SELECT generate_series(1, %s::int)), %s)"
    for row in range(1, rows + 1):
        conn.execute(insert, [row, labels, point(row)])


def test_inserters_merge_rows_that_swell_when_sealed(conn: Connection) -> None:
    insert_long_rows(conn, 40, labels=8500)
    assert statistic(conn, "segments") <= 8


def test_a_full_directory(conn: Connection) -> None:
    """Inserters then merge more, and at last leave rows in the tail. VACUUM makes room."""
    rows = scaled(MAX_SEGMENTS + 20, 6 * MAX_SEGMENTS)
    # Each such row fills the tail, and makes a segment too large to merge with another.
    insert_long_rows(conn, rows, labels=46_000)
    assert statistic(conn, "segments") == MAX_SEGMENTS - 2
    assert statistic(conn, "tail_rows") > 20 or not LONG
    assert len(check_index(conn)) == rows

    conn.execute("DELETE FROM items WHERE id % 10 <> 0")
    conn.execute("VACUUM items")
    assert statistic(conn, "(segments, tail_rows) = (1, 0)")
    conn.execute(VERIFY)
    assert check_rows(conn) == list(range(10, rows + 1, 10))
