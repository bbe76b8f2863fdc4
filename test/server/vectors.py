"""Seeded data, and the comparison of a routed query with PostgreSQL's own exact answer.

create(conn, rows=5000)
conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
assert check(conn, Search("labels @> '{3}'")) >= 0.9
"""

import contextlib
import functools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.rows import TupleRow

from cluster import Cluster, Connection

# A new engine joins every test by being named here.
ENGINES = (
    "prefilter",
    "ivf",
    "postfilter",
    "ivfpq",
    "ung",
    "sieve",
    "acorn",
    "acorn1",
    "filtered_vamana",
    "stitched_vamana",
    "nhq",
    "caps",
)
ROUTES = ("auto", *ENGINES)

OPERATORS = {"l2": "<->", "ip": "<#>", "cosine": "<=>"}
DIMS = 16
CLUSTERS = 20

Row = tuple[Any, ...]
Plan = dict[str, Any]


def text(coordinates: Sequence[float]) -> str:
    return str(list(coordinates))


def point(seed: int, dims: int = DIMS, cluster: int | None = None) -> str:
    """A vector near the centre of a cluster; row `id` of the data is `point(id)`."""
    centre = random.Random(f"centre {seed % CLUSTERS if cluster is None else cluster}")
    noise = random.Random(seed)
    return text([round(centre.gauss(0, 1) + noise.gauss(0, 0.5), 3) for _ in range(dims)])


def labels(seed: int) -> list[int]:
    """Label n, from 1 to 12, is on one row in 2n."""
    chance = random.Random(f"labels {seed}")
    return [label for label in range(1, 13) if chance.random() < 0.5 / label]


@functools.cache
def _row(n: int, dims: int) -> Row:
    return (n, n % CLUSTERS, labels(n), point(n, dims))


def load(
    conn: Connection, rows: int, *, first: int = 1, table: str = "items", dims: int = DIMS
) -> None:
    """Add the rows with ids from `first` on. `cluster` follows the geometry; `labels` do not."""
    with conn.cursor().copy(f"COPY {table} (id, cluster, labels, v) FROM STDIN") as copy:
        for n in range(first, first + rows):
            copy.write_row(_row(n, dims))


def create(
    conn: Connection,
    rows: int,
    *,
    table: str = "items",
    dims: int = DIMS,
    type: str = "vector",
    kind: str = "TABLE",
) -> None:
    """Make and load a table that only the test vacuums. It has no vector index yet."""
    conn.execute(
        f"CREATE {kind} {table} (id int PRIMARY KEY, cluster int, labels int[], v {type}({dims}))"
        " WITH (autovacuum_enabled = off)"
    )
    load(conn, rows, table=table, dims=dims)
    conn.execute(f"ANALYZE {table}")


@contextlib.contextmanager
def database(cluster: Cluster, name: str) -> Iterator[Connection]:
    """For data that takes too long to make again for each test."""
    with cluster.connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
    with cluster.connect(name) as conn:
        yield conn
    with cluster.connect() as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def value(conn: Connection, query: str, params: Sequence[object] | None = None) -> Any:
    """The only value of a query's only row."""
    ((result,),) = conn.execute(query, params).fetchall()
    return result


@contextlib.contextmanager
def settings(conn: Connection, changes: Mapping[str, object]) -> Iterator[None]:
    """Change settings for the length of a block, inside or outside a transaction."""
    change = "SELECT set_config(%s, %s, false)"
    before = {name: value(conn, "SELECT current_setting(%s, true)", [name]) for name in changes}
    for name, setting in changes.items():
        conn.execute(change, [name, str(setting)])
    try:
        yield
    finally:
        usable = (psycopg.pq.TransactionStatus.IDLE, psycopg.pq.TransactionStatus.INTRANS)
        if conn.info.transaction_status in usable:
            for name, setting in before.items():
                conn.execute(change, [name, setting])


def scan_count(conn: Connection) -> int:
    """Within a transaction, this grows with each search of an index of ours."""
    count = """SELECT coalesce(sum(pg_stat_get_xact_numscans(c.oid)), 0)
               FROM pg_class c JOIN pg_am am ON am.oid = c.relam WHERE amname ^@ 'fann'"""
    return int(value(conn, count))


@contextlib.contextmanager
def scanning(conn: Connection, expected: bool = True) -> Iterator[None]:
    """A transaction that fails the test unless it searches an index of ours (or if it does)."""
    with conn.transaction():
        before = scan_count(conn)
        yield
        ran = scan_count(conn) > before
        assert ran == expected, f"our scan {'ran' if ran else 'did not run'}"


def _fetch(conn: Connection, query: str, params: Sequence[object], prepare: bool) -> list[Row]:
    cursor: psycopg.RawCursor[TupleRow] = psycopg.RawCursor(conn)
    return cursor.execute(query, params or None, prepare=prepare).fetchall()


def routed(conn: Connection, query: str, params: Sequence[object] = ()) -> list[Row]:
    """The rows of a query that must use our scan. Its parameters are $1, $2 and so on."""
    with scanning(conn):
        return _fetch(conn, query, params, prepare=bool(params))


def exact(conn: Connection, query: str, params: Sequence[object] = ()) -> list[Row]:
    """The rows of a query when neither our indexes nor pgvector's may be used."""
    with settings(conn, {"enable_indexscan": "off"}), scanning(conn, expected=False):
        return _fetch(conn, query, params, prepare=False)


def our_nodes(plan: Plan) -> Iterator[Plan]:
    if plan.get("Custom Plan Provider") == "FannRoute":
        yield plan
    for child in plan.get("Plans", []):
        yield from our_nodes(child)


def scans(conn: Connection, query: str, options: str = "ANALYZE") -> list[Plan]:
    """Our nodes in a query's EXPLAIN."""
    plan = value(conn, f"EXPLAIN (FORMAT JSON, {options}) {query}")[0]["Plan"]
    return list(our_nodes(plan))


@dataclass(frozen=True)
class Search:
    """A nearest-neighbour query on a table with a unique `id`. The fields are SQL."""

    where: str = "true"
    limit: int | str = 10
    query: str = f"'{point(-1)}'"
    operator: str = "<->"
    table: str = "items"
    column: str = "v"
    params: Sequence[object] = ()

    @property
    def matches(self) -> str:
        distance = f"{self.column} {self.operator} {self.query}"
        return f"SELECT id, {distance} AS distance FROM {self.table} WHERE ({self.where})"

    @property
    def sql(self) -> str:
        return f"{self.matches} ORDER BY distance LIMIT {self.limit}"


def rank(distance: float | None) -> tuple[int, float]:
    """A key for PostgreSQL's order of distances: numbers, then NaN, then NULL."""
    if distance is None:
        return (2, 0)
    return (1, 0) if math.isnan(distance) else (0, distance)


def check(conn: Connection, search: Search) -> float:
    """Assert that no row is wrong, missing or out of order; return the recall.

    A row that ties with the last true neighbour counts as one. Beside concurrent
    writers, call this in a REPEATABLE READ transaction.
    """
    found = [(n, rank(distance)) for n, distance in routed(conn, search.sql, search.params)]
    ids = ",".join(str(n) for n, _ in found)
    # One statement, so that both halves agree on the parameters' types.
    both = f"""SELECT true, * FROM ({search.sql}) AS nearest UNION ALL
               SELECT false, * FROM ({search.matches} AND id = ANY ('{{{ids}}}')) AS again"""
    rows = exact(conn, both, search.params)
    truth = sorted(rank(distance) for nearest, _, distance in rows if nearest)
    passing = [(n, rank(distance)) for nearest, n, distance in rows if not nearest]
    distances = [distance for _, distance in found]

    assert sorted(found) == sorted(passing), f"a wrong or repeated row: {search}"
    assert len(found) == len(truth), f"{len(found)} rows, not {len(truth)}: {search}"
    assert distances == sorted(distances), f"out of order: {search}"
    if distances == truth:
        return 1
    # Not all the way to 1, or ties could hide a missing row from a test of exact search.
    return min(sum(distance <= truth[-1] for distance in distances), len(truth) - 1) / len(truth)


def check_exact(conn: Connection, search: Search) -> None:
    """Assert that at a target of 1, the distances are those of the exact plan."""
    with settings(conn, {"fannroute.recall_target": 1}):
        assert check(conn, search) == 1, f"not exact: {search}"
