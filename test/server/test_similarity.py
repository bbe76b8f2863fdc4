"""Similarity expressions and distance thresholds, among NULL and zero vectors."""

from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from vectors import (
    DIMS,
    Row,
    create,
    database,
    exact,
    load,
    point,
    routed,
    scans,
    settings,
    text,
    value,
)

QUERY = f"'{point(-1)}'"
ZERO = f"'{text([0] * DIMS)}'"
CARELESS = {"fannroute.recall_target": 0.1, "fannroute.effort": 1, "fannroute.engine": "ivf"}

ORDERS = [
    "1 - (v <=> {q}) DESC",
    "1 - (v <=> {q}) DESC NULLS LAST",
    "v <=> {q} NULLS FIRST",
    "(1::real - (v <=> {q}) / 2) * 100 DESC",
    "1 + (v <#> {q})",
    "(v <#> {q}) * -1 DESC",
    "-(v <#> {q}) DESC NULLS LAST",
    "(v <-> {q}) - 3",
]


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "similarity") as conn:
        spoil = f"""UPDATE items SET v = CASE WHEN id % 1000 = 1 THEN {ZERO}::vector END
                    WHERE id % 1000 < 2"""
        create(conn, 4000)
        conn.execute(spoil)
        for metric in ("l2", "ip", "cosine"):
            conn.execute(f"CREATE INDEX ON items USING fannroute (v vector_{metric}_ops, labels)")
        load(conn, 100, first=4951)
        conn.execute(f"{spoil} AND id > 4000")
        yield conn


def shown(rows: list[Row]) -> list[str]:
    """In a form in which NaN equals itself."""
    return [str(row) for row in rows]


@pytest.mark.parametrize("order", ORDERS)
def test_order_is_that_of_the_exact_plan(db: Connection, order: str) -> None:
    for vector in (QUERY, ZERO, "(SELECT NULL::vector)"):
        for limit in (3, 7, 30, "ALL"):
            query = f"SELECT id FROM items ORDER BY {order.format(q=vector)}, id LIMIT {limit}"
            expected = exact(db, query)
            with settings(db, {"enable_sort": "off", "fannroute.recall_target": 1}):
                assert routed(db, query) == expected, query


def test_approximate_search_places_null_and_nan(db: Connection) -> None:
    query = f"SELECT 1 - (v <=> {QUERY}) AS s FROM items ORDER BY s DESC LIMIT 20"
    found = routed(db, query)
    assert shown(found[:10]) == ["(None,)"] * 5 + ["(nan,)"] * 5
    assert found[10:] == sorted(found[10:], reverse=True)
    assert scans(db, query)[0]["Heap Fetches"] < 100


@pytest.mark.parametrize("within", [0, 1, 5, 300])
@pytest.mark.parametrize(
    ("distance", "measure", "passes"),
    [
        ("v <-> {q}", "{d}", "{m} < {x}"),
        ("v <=> {q}", "{d}", "{x} >= {m}"),
        ("v <=> {q}", "1 - ({d})", "{m} > {x}"),  # NaN passes
        ("v <#> {q}", "1 + ({d})", "{m} <= {x}::real"),
        ("v <#> {q}", "({d}) * -1", "{x} <= {m}"),
    ],
)
def test_short_answer_is_all_that_qualifies(
    db: Connection, distance: str, measure: str, passes: str, within: int
) -> None:
    d = distance.format(q=QUERY)
    m = measure.format(d=d)
    edge = exact(db, f"SELECT {m} FROM items ORDER BY {d} OFFSET {within} LIMIT 1")[0][0]
    where = passes.format(m=f"({m})", x=f"({edge!r}::float8)")
    for order in (d, f"1 - ({d}) DESC"):
        for limit in ("LIMIT 400", ""):
            query = f"SELECT id FROM items WHERE {where} ORDER BY {order}, id {limit}"
            with settings(db, CARELESS):
                assert routed(db, query) == exact(db, query), query
                assert scans(db, query)[0]["Heap Fetches"] < 2 * within + 40


@pytest.mark.parametrize("mode", ["force_custom_plan", "force_generic_plan"])
def test_threshold_with_its_own_parameters(db: Connection, mode: str) -> None:
    query = "SELECT id FROM items WHERE v <-> $1 < $2 ORDER BY v <-> $3, id LIMIT 1000"
    fetched = "SELECT pg_stat_get_xact_tuples_returned('items_v_labels_idx'::regclass)"
    # A custom plan has no search left once a NULL is folded into it.
    nulls = [None] if mode == "force_generic_plan" else []
    with settings(db, {"plan_cache_mode": mode}), db.transaction():
        for radius in (2.0, 0.0, -1.0, *nulls):
            before = value(db, fetched)
            params: list[object] = [point(-1), radius, point(-1)]
            found = routed(db, query, params)
            assert found == exact(db, query, params)
            assert value(db, fetched) - before < 2 * len(found) + 20

        # The radius is about another point, or bounds nothing.
        others: list[list[object]] = [
            [point(-2), 2.5, point(-1)],
            [point(-1), float("nan"), point(-1)],
            [point(-1), float("inf"), point(-1)],
        ]
        others += [[point(-1), 100.0, null] for null in nulls]
        for params in others:
            with settings(db, {"fannroute.recall_target": 1}):
                assert routed(db, query, params) == exact(db, query, params)
