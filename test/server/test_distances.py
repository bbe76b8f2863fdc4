"""Every distance, vector type and engine, on ordinary vectors and on awkward ones."""

from collections.abc import Iterator
from dataclasses import replace

import pytest

from cluster import Cluster, Connection
from vectors import (
    DIMS,
    OPERATORS,
    ROUTES,
    Search,
    check,
    check_exact,
    create,
    database,
    load,
    point,
    scans,
    settings,
    text,
    value,
)

CLASSES = [(type, metric) for type in ("vector", "halfvec") for metric in OPERATORS]
HUGE = {"vector": 1e30, "halfvec": 65_000}
DENORMAL = {"vector": 1e-42, "halfvec": 1e-7}
ODD_LABEL = 50
DUPLICATE = point(7)

Indexed = tuple[Connection, Search, str]


def odd_vectors(type: str) -> list[str]:
    huge, denormal = HUGE[type], DENORMAL[type]
    return [
        text([0] * DIMS),
        text([1] * DIMS),
        text([huge] * DIMS),
        text([huge, -huge] * (DIMS // 2)),
        text([-huge] + [1] * (DIMS - 1)),
        text([huge**0.6] + [0] * (DIMS - 1)),
        text([denormal] * DIMS),
        text([-(denormal**0.53)] + [0] * (DIMS - 1)),
        DUPLICATE,
    ]


def add_odd_rows(conn: Connection, type: str, first: int) -> None:
    for n, vector in enumerate([None, *odd_vectors(type)], first):
        conn.execute("INSERT INTO items VALUES (%s, NULL, %s, %s)", [n, [1, ODD_LABEL], vector])


@pytest.fixture(scope="module", params=CLASSES, ids="_".join)
def indexed(shared_cluster: Cluster, request: pytest.FixtureRequest) -> Iterator[Indexed]:
    """Each kind of row is in a segment with term lists, in a small one, and in the tail."""
    type, metric = request.param
    with database(shared_cluster, "distances") as conn:
        create(conn, 10_500, type=type)
        add_odd_rows(conn, type, 100_000)
        conn.execute("UPDATE items SET v = %s WHERE id BETWEEN 1001 AND 1600", [DUPLICATE])
        conn.execute(f"""CREATE INDEX ON items USING fannroute (v {type}_{metric}_ops, labels)
                         WITH (engines = 'all')""")
        add_odd_rows(conn, type, 100_100)
        load(conn, 1500, first=10_501)
        add_odd_rows(conn, type, 100_200)
        assert value(conn, "SELECT segments > 1 AND tail_rows > 0 FROM fannroute.index_stats")
        conn.execute("SET enable_sort = off")
        yield conn, Search(operator=OPERATORS[metric]), type


@pytest.mark.parametrize("route", ROUTES)
def test_ordinary_queries(indexed: Indexed, route: str) -> None:
    conn, search, _ = indexed
    searches = [
        replace(search, where=where, limit=k, query=f"'{point(-k - n)}'")
        for n, where in enumerate(
            ["true", "labels @> '{1}'", "labels && '{4,5}'", "labels = '{2}'"]
        )
        for k in (1, 10, 100)
    ]
    with settings(conn, {"fannroute.engine": route}):
        assert sum(check(conn, search) for search in searches) / len(searches) >= 0.8
        assert route in ("auto", scans(conn, searches[0].sql)[0]["Engine"])


@pytest.mark.parametrize("route", ROUTES)
def test_awkward_queries(indexed: Indexed, route: str) -> None:
    conn, search, type = indexed
    with settings(conn, {"fannroute.engine": route}):
        for vector in [None, *odd_vectors(type)]:
            query = f"(SELECT $1::{type})"
            for where, k in (("labels @> '{3}'", 10), (f"labels @> '{{{ODD_LABEL}}}'", 28)):
                check(conn, replace(search, where=where, limit=k, query=query, params=[vector]))


@pytest.mark.parametrize("route", ROUTES)
def test_duplicates_hide_no_row(indexed: Indexed, route: str) -> None:
    conn, search, _ = indexed
    with settings(conn, {"fannroute.engine": route}):
        for where, k in (("true", 700), ("labels @> '{2}'", 10), ("labels @> '{2}'", 200)):
            assert check(conn, replace(search, where=where, limit=k, query=f"'{DUPLICATE}'")) >= 0.8


def test_target_of_one_is_exact(indexed: Indexed) -> None:
    conn, search, type = indexed
    for vector in [point(-1), *odd_vectors(type)]:
        for where, k in (("labels @> '{1}'", 20), (f"labels && '{{12,{ODD_LABEL}}}'", 2000)):
            check_exact(conn, replace(search, where=where, limit=k, query=f"'{vector}'"))


@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
def test_no_limit_is_exact(indexed: Indexed, work_mem: str) -> None:
    conn, search, _ = indexed
    with settings(conn, {"work_mem": work_mem, "fannroute.recall_target": 0.5}):
        assert check(conn, replace(search, where="labels @> '{1}'", limit="ALL")) == 1


@pytest.mark.parametrize("dims", [1, 2, 3, 63, 65, 129, 2049, 16_000])
def test_dimensions(conn: Connection, dims: int) -> None:
    rows = 600 if dims < 1000 else 25
    create(conn, rows, dims=dims)
    for type, metric in CLASSES:
        column = f"(v::{type}({dims}))"
        search = Search(
            "labels && '{1,2}'", 5, f"'{point(-1, dims)}'", OPERATORS[metric], column=column
        )
        with conn.transaction(force_rollback=True):
            conn.execute(f"""SET enable_sort = off;
                             CREATE INDEX i ON items USING fannroute
                                 ({column} {type}_{metric}_ops, labels) WITH (engines = 'all')""")
            load(conn, 3, first=rows + 1, dims=dims)
            conn.execute("SELECT fannroute.verify('i')")
            check_exact(conn, search)
            for route in ROUTES:
                with settings(conn, {"fannroute.engine": route}):
                    check(conn, search)


@pytest.mark.parametrize("vector", ["NULL", f"'{text([0] * DIMS)}'", f"'{DUPLICATE}'"])
@pytest.mark.parametrize("metric", OPERATORS)
def test_table_of_one_value(conn: Connection, metric: str, vector: str) -> None:
    create(conn, 600)
    conn.execute(f"UPDATE items SET v = {vector}")
    conn.execute(f"""CREATE INDEX ON items USING fannroute (v vector_{metric}_ops, labels)
                     WITH (engines = 'all')""")
    for route in ROUTES:
        with settings(conn, {"fannroute.engine": route}):
            assert check(conn, Search("labels @> '{1}'", operator=OPERATORS[metric])) == 1
