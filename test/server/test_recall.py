"""The recall asked for is met on average: for each k and selectivity, near and far.

Which engine is fastest varies from run to run, so each is also forced, at the
effort that table B gives it.
"""

import functools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace

import pytest

from cluster import Cluster, Connection
from vectors import (
    CLUSTERS,
    OPERATORS,
    ROUTES,
    Search,
    check,
    create,
    database,
    exact,
    point,
    routed,
    scans,
    settings,
)

DIMS = 32
QUERIES = 60
MAX_K = 100

# The condition for a query that lies in cluster c.
WORKLOADS: dict[str, Callable[[int], str]] = {
    "no filter": lambda c: "true",
    "broad": lambda c: "labels && '{1,2}'",
    "narrow": lambda c: f"labels @> '{{1,{2 + c % 6}}}'",
    "near": lambda c: f"cluster IN ({c}, {(c + 1) % CLUSTERS})",
    "far": lambda c: f"cluster = {(c + 7) % CLUSTERS}",
    "far and broad": lambda c: f"cluster IN {tuple((c + n) % CLUSTERS for n in range(1, 9))}",
    "unseen": lambda c: "id % 7 < 1",
}


@pytest.fixture(scope="module", params=OPERATORS)
def indexed(
    shared_cluster: Cluster, request: pytest.FixtureRequest
) -> Iterator[tuple[Connection, str]]:
    with database(shared_cluster, "recall") as conn:
        create(conn, 12_000, dims=DIMS)
        conn.execute(f"""CREATE INDEX ON items USING fannroute
                         (v vector_{request.param}_ops, labels, cluster) WITH (engines = 'all')""")
        conn.execute("SET enable_sort = off")
        yield conn, OPERATORS[request.param]


@pytest.mark.parametrize("workload", WORKLOADS)
def test_recall_meets_the_target(indexed: tuple[Connection, str], workload: str) -> None:
    conn, operator = indexed
    searches = [
        Search(WORKLOADS[workload](-n % CLUSTERS), MAX_K, f"'{point(-n, DIMS)}'", operator)
        for n in range(1, QUERIES + 1)
    ]

    @functools.cache
    def batch(k: int) -> str:
        arrays = (f"ARRAY(SELECT id FROM ({replace(s, limit=k).sql}) s)" for s in searches)
        return f"SELECT {', '.join(arrays)}"

    (truths,) = exact(conn, batch(MAX_K))
    misses = []
    for route in ROUTES:
        for target in (0.9, 0.95, 0.99):
            for k in (1, 10, MAX_K):
                with settings(conn, {"fannroute.engine": route, "fannroute.recall_target": target}):
                    (answers,) = routed(conn, batch(k))
                recalls = [
                    len(set(answer) & set(truth[:k])) / k
                    for answer, truth in zip(answers, truths, strict=True)
                ]
                # Three standard errors of a search that just meets the target.
                slack = 3 * (target * (1 - target) / QUERIES / min(k, 10)) ** 0.5
                if statistics.mean(recalls) < target - slack:
                    misses.append((route, target, k, round(statistics.mean(recalls), 3)))
    assert not misses, f"route, target, k and recall: {misses}"


def test_lower_target_is_not_simply_exact_search(indexed: tuple[Connection, str]) -> None:
    conn, operator = indexed
    search = Search(query=f"'{point(-1, DIMS)}'", operator=operator)
    (scan,) = scans(conn, search.sql)
    assert scan["Engine"] != "prefilter"
    assert scan["8-bit Codes Scored"] < scan["Matching Rows"] / 4


@pytest.mark.parametrize("vacuumed", [False, True])
def test_recall_past_the_nearest_thousand_deleted(conn: Connection, vacuumed: bool) -> None:
    create(conn, 6000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels) WITH (engines = 'all')")
    searches = [Search(limit=20, query=f"'{point(-n, cluster=0)}'") for n in range(1, 31)]
    nearest = replace(searches[0], limit=1000).sql
    conn.execute(f"DELETE FROM items WHERE id IN (SELECT id FROM ({nearest}) s)")
    if vacuumed:
        conn.execute("VACUUM items")
    recalls = {}
    for route in ROUTES:
        with settings(conn, {"fannroute.engine": route}):
            recalls[route] = round(statistics.mean(check(conn, s) for s in searches), 3)
    assert min(recalls.values()) >= 0.91, str(recalls)
