"""What is peculiar to caps and ivfpq: their options, and the work that they spare."""

import pytest

from cluster import Connection
from vectors import Search, check, create, scans, settings

ROWS = 3000
# From this effort on, no cell is skipped.
FULL_REACH = 200


@pytest.mark.parametrize("depth", [0, 1, 63])
def test_no_tree_hides_a_match(conn: Connection, depth: int) -> None:
    create(conn, ROWS)
    conn.execute("UPDATE items SET labels = labels || ARRAY[99, 100 + id % 150] WHERE id % 3 > 0")
    conn.execute(
        f"CREATE INDEX i ON items USING fann_caps (v, labels, cluster) WITH (caps_depth = {depth})"
    )
    conn.execute("SELECT fannroute.verify('i')")
    filters = (
        "labels @> '{99}'",
        "labels @> '{1,12}'",
        "labels && '{2,101}'",
        "labels = '{1}'",
        "labels = '{1,2}' OR labels @> '{3,99}'",
        "labels <@ '{1,2,3}' AND cluster IN (4, 5)",
        "cluster = 7 OR labels && '{11}' AND labels @> '{1}'",
    )
    with settings(conn, {"fannroute.engine": "caps", "fannroute.effort": FULL_REACH}):
        for where in filters:
            (scan,) = scans(conn, Search(where, limit=1).sql)
            assert not scan["Fell Back"]
            assert scan["8-bit Codes Scored"] == scan["Searches"] * scan["Matching Rows"], where


@pytest.mark.parametrize(("slice_dims", "most_reranked"), [(1, 0.05), (3, 0.1), (32, 1)])
def test_any_slices_find_the_neighbours(
    conn: Connection, slice_dims: int, most_reranked: float
) -> None:
    create(conn, ROWS)
    conn.execute(
        f"CREATE INDEX i ON items USING fann_ivfpq (v) WITH (ivfpq_slice_dims = {slice_dims})"
    )
    conn.execute("SELECT fannroute.verify('i')")
    with settings(conn, {"fannroute.engine": "ivfpq", "fannroute.effort": FULL_REACH}):
        assert check(conn, Search()) == 1
        (scan,) = scans(conn, Search().sql)
    assert not scan["Fell Back"]
    assert scan["8-bit Codes Scored"] <= most_reranked * ROWS
