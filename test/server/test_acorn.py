"""ACORN's own promises: it scores only matches, and finds them wherever they lie."""

import statistics

import pytest

from cluster import Connection
from vectors import CLUSTERS, Search, check, create, point, scans, settings

INDEXES = [
    ("acorn", "acorn_gamma = 12"),
    ("acorn", "acorn_degree = 4, acorn_gamma = 1, acorn_beta = 4"),
    ("acorn", "acorn_degree = 128, acorn_gamma = 64, acorn_beta = 4"),
    ("acorn", "acorn_degree = 128, acorn_gamma = 2, acorn_beta = 128"),
    ("acorn1", "acorn1_degree = 32"),
    ("acorn1", "acorn1_degree = 4, acorn1_build_width = 8"),
]


@pytest.mark.parametrize(("engine", "options"), INDEXES)
def test_islands_far_from_the_query(conn: Connection, engine: str, options: str) -> None:
    create(conn, 2000)
    conn.execute(f"CREATE INDEX ix ON items USING fann_{engine} (v, cluster) WITH ({options})")
    conn.execute("SELECT fannroute.verify('ix')")
    searches = [
        Search(
            f"cluster IN {tuple((cluster + step) % CLUSTERS for step in range(1, CLUSTERS, 4))}",
            query=f"'{point(-n, cluster=cluster)}'",
        )
        for cluster in range(CLUSTERS)
        for n in (1, 2, 3)
    ]
    effort = 160 if "degree = 4," in options else 80
    forced = {"enable_sort": "off", "fannroute.engine": engine, "fannroute.effort": effort}
    with settings(conn, forced):
        assert statistics.mean(check(conn, search) for search in searches) >= 0.95
        with settings(conn, {"fannroute.effort": 10}):
            (scan,) = scans(conn, searches[0].sql)
    assert not scan["Fell Back"]
    assert scan["8-bit Codes Scored"] < scan["Matching Rows"]
