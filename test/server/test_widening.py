"""Conditions that the index cannot see, large LIMITs and deep pages."""

from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from vectors import (
    Search,
    check,
    check_exact,
    create,
    database,
    exact,
    point,
    routed,
    scanning,
    scans,
    settings,
)

ROWS = 12000
D = f"v <-> '{point(-1)}'"


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "widening") as conn:
        create(conn, ROWS)
        conn.execute("""UPDATE items SET v = NULL WHERE id % 4000 = 0;
                        CREATE INDEX ON items USING fannroute (v, labels)""")
        yield conn


def one_in(n: int) -> str:
    """The planner takes this to pass a third of the rows."""
    return f"abs(hashint4(id)) % {n} < 1"


@pytest.mark.parametrize(
    ("where", "k"),
    [(one_in(2), 10), (one_in(100), 10), (one_in(3000), 10), ("true", 1), ("true", 1000)],
)
def test_recall(db: Connection, where: str, k: int) -> None:
    recalls = [check(db, Search(where, k, f"'{point(seed)}'")) for seed in range(-20, 0)]
    assert sum(recalls) / len(recalls) >= 0.95


def test_deep_page_has_the_recall_itself(db: Connection) -> None:
    hits = 0
    for seed in range(-20, 0):
        query = f"SELECT id FROM items ORDER BY v <-> '{point(seed)}' LIMIT 10 OFFSET 300"
        hits += len(set(routed(db, query)) & set(exact(db, query)))
    assert hits >= 0.95 * 200


def test_rare_condition_ends_in_one_pass_over_the_table(db: Connection) -> None:
    for where in (one_in(3000), "id % 2000 < 1", "id + 0 < 0"):
        check_exact(db, Search(where))
        (scan,) = scans(db, Search(where).sql)
        assert scan["Rows Read Sequentially"] == ROWS
        assert scan["Heap Fetches"] < ROWS / 10
    assert scans(db, Search(one_in(5)).sql)[0]["Rows Read Sequentially"] == 0


@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
def test_stream_goes_on_from_the_table(db: Connection, work_mem: str) -> None:
    """The nearest rows pass, then none for long, and then thousands."""
    rows = f"""SELECT id FROM (SELECT id, row_number() OVER (ORDER BY ({D}) + 0) n FROM items) s
               WHERE n <= 3 OR n > 6000"""
    query = f"SELECT id FROM items WHERE (id IN ({rows})) IS TRUE ORDER BY {D}, id"
    query = query.replace(rows, ",".join(str(n) for (n,) in exact(db, rows)))
    with settings(db, {"work_mem": work_mem, "enable_sort": "off"}):
        assert scans(db, query)[0]["Rows Read Sequentially"] == ROWS
        with scanning(db):
            found = db.execute(query).fetchall()
    assert found == exact(db, query)
