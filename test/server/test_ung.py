"""Each way in which ung searches does less work than a scan, and any options will do."""

import statistics
from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from vectors import Search, check, create, database, point, scans

QUERIES = 20

# Labels from 100 on are each on one row, so those rows' groups are folded.
LABELS = """CASE WHEN id % 7 = 0 THEN '{20}'
                 WHEN id % 37 = 0 THEN ARRAY[21, 30 + id % 2]
                 WHEN id % 37 = 1 THEN '{21}'
                 ELSE labels || 100 + id END"""

FILTERS = {
    "one group": "labels @> '{20}' AND labels <@ '{20}'",
    "a group and its supersets": "labels @> '{21}'",
    "a region and strays": "labels && '{21,102,103,104}'",
    "folded groups": "labels @> '{1}'",
    "unrelated groups": "labels && '{2,3,20}'",
}


@pytest.fixture(scope="module")
def items(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "ung") as conn:
        create(conn, 8000)
        conn.execute(f"UPDATE items SET labels = {LABELS}")
        conn.execute("CREATE INDEX ON items USING fann_ung (v, labels)")
        conn.execute("SET fannroute.engine = ung; SET fannroute.effort = 24; SET enable_sort = off")
        yield conn


@pytest.mark.parametrize("name", FILTERS)
def test_walk_beats_a_scan(items: Connection, name: str) -> None:
    searches = [Search(FILTERS[name], query=f"'{point(-n)}'") for n in range(1, QUERIES + 1)]
    plans = [scans(items, search.sql)[0] for search in searches]
    assert statistics.mean(check(items, search) for search in searches) >= 0.95
    assert not any(plan["Fell Back"] for plan in plans)
    scored = statistics.mean(plan["8-bit Codes Scored"] for plan in plans)
    assert scored < plans[0]["Matching Rows"] * 2 / 3


@pytest.mark.parametrize(
    "options",
    [
        "ung_degree = 4, ung_build_width = 8, ung_cross_edges = 1, ung_bridge_degree = 4",
        "ung_degree = 128, ung_cross_edges = 16, ung_bridge_degree = 64",
        "ung_group_rows = 1",
        "ung_group_rows = 1000000",
    ],
)
def test_extreme_options(conn: Connection, options: str) -> None:
    create(conn, 3000)
    conn.execute(f"CREATE INDEX i ON items USING fann_ung (v, labels) WITH ({options})")
    conn.execute("SELECT fannroute.verify('i')")
    conn.execute("SET fannroute.engine = ung; SET fannroute.effort = 120; SET enable_sort = off")
    for where in ("labels @> '{1}'", "labels && '{2,3}'", "labels <@ '{1,2}'"):
        search = Search(where)
        assert scans(conn, search.sql)[0]["Engine"] == "ung"
        assert check(conn, search) >= 0.9
