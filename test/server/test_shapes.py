"""The shapes of query that clients send: each is routed, and answered as PostgreSQL would."""

from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from vectors import (
    ROUTES,
    Search,
    check,
    check_exact,
    create,
    database,
    exact,
    load,
    point,
    routed,
    scanning,
    scans,
    settings,
    value,
)

QUERY = f"'{point(-1)}'"
D = f"v <-> {QUERY}"
FROM = "FROM items WHERE labels @> '{2}'"

# Approximate search that has no cause to miss a row.
THOROUGH = {"fannroute.recall_target": 0.999999, "fannroute.effort": 100_000}
CARELESS = {"fannroute.recall_target": 0.1, "fannroute.effort": 1}

# These take a known number of rows, so only a target of 1 makes them exact.
BOUNDED = {
    "offset": f"SELECT id {FROM} ORDER BY {D} LIMIT 10 OFFSET 200",
    "offset past the end": f"SELECT id {FROM} ORDER BY {D} LIMIT 10 OFFSET 100000",
    "limit past the end": f"SELECT id {FROM} ORDER BY {D} LIMIT 100000",
    "greatest limit": f"SELECT id {FROM} ORDER BY {D} LIMIT 9223372036854775807",
    "limit expression": f"SELECT id {FROM} ORDER BY {D} LIMIT least((SELECT 7), 200)",
    "with ties": f"SELECT id {FROM} ORDER BY {D} FETCH FIRST 10 ROWS WITH TIES",
    "second key": f"SELECT id {FROM} ORDER BY {D}, id DESC LIMIT 10",
    "constant first key": f"SELECT id {FROM} AND cluster = 3 ORDER BY cluster, {D} LIMIT 10",
    "by position": f"SELECT id, {D} {FROM} ORDER BY 2 LIMIT 10",
    "commuted": f"SELECT id {FROM} ORDER BY {QUERY} <-> v LIMIT 10",
    "distance in expressions": f"SELECT 1 - ({D}), v <=> {QUERY}, v {FROM} ORDER BY {D} LIMIT 10",
    "no columns": f"SELECT {FROM} ORDER BY {D} LIMIT 10",
    "radius": f"SELECT id {FROM} AND {D} < 2.5 ORDER BY {D} LIMIT 1000",
    "empty radius": f"SELECT id {FROM} AND {D} < 0.1 ORDER BY {D} LIMIT 10",
    "next page": f"SELECT id {FROM} AND {D} > 4 ORDER BY {D} LIMIT 10",
    "whole row": f"SELECT items, to_jsonb(items) {FROM} ORDER BY {D} LIMIT 10",
    "system columns": f"SELECT ctid, xmin, tableoid, {D} {FROM} ORDER BY {D} LIMIT 10",
    "gating condition": f"SELECT id {FROM} AND now() > '2000-01-01' ORDER BY {D} LIMIT 10",
    "vector from a subquery": f"""SELECT id {FROM} ORDER BY v <-> (SELECT v FROM items
        WHERE id = 5) LIMIT 10""",
    "hashed subplan": f"SELECT id {FROM} AND cluster NOT IN (TABLE chosen) ORDER BY {D} LIMIT 10",
    "correlated subplans": f"""SELECT id, (SELECT count(*) FROM chosen WHERE n < cluster) {FROM}
        AND (SELECT min(n) FROM chosen WHERE n > cluster) < 9 ORDER BY {D} LIMIT 10""",
    "view": f"SELECT id FROM labelled ORDER BY {D} LIMIT 10",
    "view of the distance": "SELECT id FROM measured WHERE labels @> '{2}' ORDER BY d LIMIT 10",
    "cte": f"WITH c AS (SELECT * {FROM}) SELECT id FROM c ORDER BY {D} LIMIT 10",
    "materialized cte": f"WITH c AS MATERIALIZED (SELECT id {FROM} ORDER BY {D} LIMIT 10) TABLE c",
    "sql function": f"SELECT * FROM nearest_sql({QUERY}, 10)",
    "plpgsql function": f"SELECT nearest_plpgsql({QUERY}, k) FROM generate_series(1, 8) k",
    "lateral": """SELECT q.id, n.id FROM items q, LATERAL (
        SELECT id FROM items WHERE labels @> q.labels ORDER BY v <-> q.v LIMIT q.id % 4) n
        WHERE q.id <= 30 ORDER BY 1, 2""",
    "scalar subquery": """SELECT (SELECT id FROM items WHERE cluster = q.cluster AND id <> q.id
        ORDER BY v <-> q.v LIMIT 1) FROM items q WHERE id <= 20 ORDER BY id""",
    "recursive cte": """WITH RECURSIVE walk (step, id, v) AS (SELECT 0, id, v FROM items
        WHERE id = 1
        UNION ALL SELECT step + 1, n.* FROM walk, LATERAL (SELECT id, v FROM items
        WHERE cluster = step ORDER BY v <-> walk.v LIMIT 1) n WHERE step < 9) TABLE walk""",
    "union all": f"""SELECT id FROM (SELECT id, v, cluster FROM items UNION ALL
        SELECT -id, v, cluster + 1 FROM part_1) u WHERE cluster = 2 ORDER BY {D} LIMIT 10""",
    "partitions": f"""SELECT id, tableoid FROM parts WHERE labels @> '{{2}}'
        ORDER BY {D} LIMIT 10 OFFSET 5""",
    "partitions, distance": f"""SELECT *, {D} FROM parts WHERE labels @> '{{2}}'
        ORDER BY {D} LIMIT 10""",
    "partitions, whole row": f"SELECT parts FROM parts ORDER BY {D} LIMIT 10",
    "partitions, pruned": f"SELECT id FROM parts WHERE cluster = (SELECT 12) ORDER BY {D} LIMIT 10",
    "inheritance": f"SELECT id FROM parent WHERE labels @> '{{2}}' ORDER BY {D} LIMIT 10",
    "window": f"SELECT id, rank() OVER (ORDER BY {D}) {FROM} ORDER BY {D} LIMIT 50",
    "by rank": f"SELECT id, row_number() OVER (ORDER BY {D}) r {FROM} ORDER BY r LIMIT 10",
    "similarity": f"SELECT id, 1 - ({D}) AS s {FROM} ORDER BY s DESC, id LIMIT 10",
    "join": f"SELECT id, n FROM items JOIN chosen ON n = cluster ORDER BY {D} LIMIT 50",
    "left join": f"SELECT id, n FROM items LEFT JOIN chosen ON n = cluster ORDER BY {D} LIMIT 50",
    "semijoin": f"SELECT id {FROM} AND cluster IN (TABLE chosen) ORDER BY {D} LIMIT 50",
    "antijoin": f"""SELECT id {FROM} AND NOT EXISTS (SELECT FROM chosen WHERE n = cluster)
        ORDER BY {D} LIMIT 50""",
    "self join": f"""SELECT a.id, b.id FROM items a JOIN items b ON b.id = a.id + 1
        ORDER BY a.{D} LIMIT 50""",
    "for update": f"SELECT id, {D} {FROM} ORDER BY {D} LIMIT 50 FOR UPDATE",
    "for share of partitions": f"SELECT id FROM parts ORDER BY {D} LIMIT 50 FOR SHARE",
    "join, offset": f"""SELECT id, n FROM items JOIN chosen ON n = cluster
        ORDER BY {D} LIMIT 9223372036854775807 OFFSET 5""",
    "join, second key": f"""SELECT id, n FROM items JOIN chosen ON n > cluster
        ORDER BY {D}, n DESC LIMIT 23 OFFSET (SELECT NULL::int)""",
    "join of partitions": f"SELECT id FROM parts JOIN chosen ON n = id % 50 ORDER BY {D} LIMIT 50",
}

# These must be exact at any target.
UNBOUNDED = {
    "no limit": f"SELECT id {FROM} ORDER BY {D}",
    "null limit": f"SELECT id {FROM} ORDER BY {D} LIMIT (SELECT NULL::int) OFFSET 3",
    "volatile limit": f"SELECT id {FROM} ORDER BY {D} LIMIT 50 + 0 * random()",
    "limit outside": f"SELECT id FROM (SELECT id {FROM} ORDER BY {D}) s WHERE id % 9 = 0 LIMIT 50",
    "window over all": f"SELECT id, count(*) OVER () {FROM} ORDER BY {D} LIMIT 50",
    "distinct": f"SELECT DISTINCT ON ({D}) id {FROM} ORDER BY {D} LIMIT 50",
    "group": f"SELECT {D}, count(*) {FROM} GROUP BY 1 HAVING max(id) % 3 = 0 ORDER BY 1 LIMIT 50",
    "ordered aggregate": f"SELECT array_agg(id ORDER BY {D}) {FROM}",
    "minimum": """SELECT (SELECT min(v <-> (q.v - o.v)) FROM items) FROM items q, items o
        WHERE q.id <= 40 AND o.id = 41 ORDER BY q.id""",
    "set-returning function": f"""SELECT id, generate_series(18, cluster) {FROM}
        ORDER BY {D} LIMIT 50""",
    "window that looks ahead": f"""SELECT id, percent_rank() OVER (ORDER BY {D}) {FROM}
        ORDER BY {D} LIMIT 50""",
    "last ranks": f"SELECT id, rank() OVER (ORDER BY {D}) r {FROM} ORDER BY r DESC LIMIT 50",
    "join with ties": f"""SELECT id, n FROM items JOIN chosen ON n = cluster
        ORDER BY {D} FETCH FIRST 50 ROWS WITH TIES""",
    "join, null limit": f"""SELECT id, n FROM items JOIN chosen ON n = cluster
        ORDER BY {D} LIMIT (SELECT NULL::int) OFFSET 3""",
}

NOT_ROUTED = {
    "descending": f"SELECT id {FROM} ORDER BY {D} DESC LIMIT 10",
    "least similar": f"SELECT id {FROM} ORDER BY 1 - ({D}) LIMIT 10",
    "not monotonic": f"SELECT id {FROM} ORDER BY abs(4 - ({D})) LIMIT 10",
    "times zero": f"SELECT id {FROM} ORDER BY 0 * ({D}), id LIMIT 10",
    "plus zero": f"SELECT id {FROM} ORDER BY ({D}) + 0 LIMIT 10",
    "another distance": f"SELECT id {FROM} ORDER BY v <=> {QUERY} LIMIT 10",
    "distance second": f"SELECT id {FROM} ORDER BY cluster, {D} LIMIT 10",
    "query from the row": f"SELECT id {FROM} ORDER BY v <-> (v + v) LIMIT 10",
    "sample": f"""SELECT id FROM items TABLESAMPLE BERNOULLI (9) REPEATABLE (1)
        ORDER BY {D} LIMIT 10""",
    "nullable side": f"""SELECT n, id FROM chosen LEFT JOIN items ON id = n AND n < 5
        ORDER BY {D}, n LIMIT 10""",
    "count": f"SELECT count(*) {FROM}",
    "no order": f"SELECT id {FROM} AND id < 50 ORDER BY id",
}

SCHEMA = f"""
    CREATE TABLE chosen AS SELECT generate_series(3, 19, 4) AS n;
    CREATE VIEW labelled AS SELECT * {FROM};
    CREATE VIEW measured AS SELECT id, labels, {D} AS d FROM items;
    CREATE FUNCTION nearest_sql(q vector, k int) RETURNS SETOF int STABLE LANGUAGE sql
        AS $$ SELECT id {FROM} ORDER BY v <-> q LIMIT k $$;
    CREATE FUNCTION nearest_plpgsql(q vector, k int) RETURNS SETOF int LANGUAGE plpgsql
        AS $$ BEGIN RETURN QUERY SELECT id {FROM} ORDER BY v <-> q LIMIT k; END $$;

    CREATE TABLE parts (LIKE items) PARTITION BY RANGE (cluster);
    CREATE TABLE part_1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
    CREATE TABLE part_2 (v vector(16), gone int, labels int[], cluster int, id int NOT NULL);
    ALTER TABLE part_2 DROP gone;
    ALTER TABLE parts ATTACH PARTITION part_2 FOR VALUES FROM (10) TO (20);
    CREATE TABLE part_empty PARTITION OF parts DEFAULT;
    INSERT INTO parts SELECT * FROM items WHERE id <= 3000;
    CREATE INDEX ON parts USING fannroute (v, labels) WITH (engines = 'all');

    CREATE TABLE parent AS SELECT * FROM items WHERE id <= 1000;
    CREATE TABLE child_without_index () INHERITS (parent);
    INSERT INTO child_without_index SELECT * FROM items WHERE id BETWEEN 1001 AND 1200;
    CREATE INDEX ON parent USING fannroute (v, labels) WITH (engines = 'all');
    ANALYZE"""


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "queries") as conn:
        create(conn, 6000)
        conn.execute(
            "CREATE INDEX ON items USING fannroute (v, labels, cluster) WITH (engines = 'all')"
        )
        load(conn, 1500, first=6001)
        conn.execute(SCHEMA)
        yield conn


@pytest.fixture
def items(conn: Connection) -> Connection:
    """For tests that write."""
    create(conn, 3000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels) WITH (engines = 'all')")
    return conn


def truth(conn: Connection, query: str) -> list[tuple[object, ...]]:
    # Unlike enable_indexscan, this setting also reaches the plans cached in functions.
    with settings(conn, {"fannroute.enable": "off"}), scanning(conn, expected=False):
        return conn.execute(query).fetchall()


@pytest.mark.parametrize("name", BOUNDED)
def test_bounded_query(db: Connection, name: str) -> None:
    expected = truth(db, BOUNDED[name])
    # The child that has no index must be sorted in any plan.
    with settings(db, {"enable_sort": name == "inheritance"}):
        with settings(db, {"fannroute.recall_target": 1}):
            assert routed(db, BOUNDED[name]) == expected
            assert db.execute(f"EXPLAIN VERBOSE {BOUNDED[name]}").fetchall()
        for route in ROUTES:
            with settings(db, {"fannroute.engine": route}):
                assert len(routed(db, BOUNDED[name])) == len(expected), route
                with settings(db, THOROUGH):
                    assert routed(db, BOUNDED[name]) == expected, route


@pytest.mark.parametrize("name", UNBOUNDED)
def test_unbounded_query_is_exact(db: Connection, name: str) -> None:
    expected = truth(db, UNBOUNDED[name])
    for route in ROUTES:
        with settings(db, {**CARELESS, "enable_sort": "off", "fannroute.engine": route}):
            assert routed(db, UNBOUNDED[name]) == expected, route


@pytest.mark.parametrize(
    "query",
    [BOUNDED[name] for name in ("offset", "with ties", "second key", "lateral", "partitions")]
    + [BOUNDED[name] for name in ("inheritance", "vector from a subquery", "view", "next page")]
    + [BOUNDED[name] for name in ("join", "semijoin", "window", "by rank", "for update")],
)
def test_planner_takes_our_path_unforced(db: Connection, query: str) -> None:
    nodes = scans(db, query)
    assert nodes
    assert all(node["Actual Rows"] < 1000 for node in nodes), "the scan is read to its end"


@pytest.mark.parametrize("name", NOT_ROUTED)
def test_query_is_left_to_postgres(db: Connection, name: str) -> None:
    with settings(db, {"enable_seqscan": "off"}), scanning(db, expected=False):
        found = db.execute(NOT_ROUTED[name]).fetchall()
    assert found == exact(db, NOT_ROUTED[name])


@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
@pytest.mark.parametrize("route", ROUTES)
def test_large_limit(db: Connection, route: str, work_mem: str) -> None:
    with settings(db, {"fannroute.engine": route, "work_mem": work_mem, "enable_sort": "off"}):
        for k in (500, 5000):
            assert check(db, Search(limit=k)) >= 0.9


@pytest.mark.parametrize("kind", ["NO SCROLL CURSOR", "SCROLL CURSOR", "SCROLL CURSOR WITH HOLD"])
def test_cursor(db: Connection, kind: str) -> None:
    query = UNBOUNDED["no limit"]
    expected = exact(db, query)
    with scanning(db):
        db.execute(f"DECLARE c {kind} FOR {query}")
        assert db.execute("FETCH 5 FROM c").fetchall() == expected[:5]
        check(db, Search("labels @> '{3}'"))  # another scan, while the cursor's is open
        assert db.execute("FETCH 300 FROM c").fetchall() == expected[5:305]
        if not kind.startswith("NO"):
            assert db.execute("FETCH BACKWARD 3 FROM c").fetchall() == expected[303:300:-1]
            assert db.execute("FETCH LAST FROM c").fetchall() == expected[-1:]
    if kind.endswith("HOLD"):
        db.execute("MOVE ABSOLUTE 0 FROM c")
        assert db.execute("FETCH ALL FROM c").fetchall() == expected
        db.execute("CLOSE c")


def test_rescans_take_no_more_memory(db: Connection) -> None:
    used = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"
    with scanning(db):
        db.execute("""DECLARE c NO SCROLL CURSOR FOR SELECT n.id FROM items q, LATERAL (
            SELECT id FROM items WHERE labels @> q.labels ORDER BY v <-> q.v + q.v LIMIT 1) n""")
        db.execute("MOVE 1000 FROM c")
        before = value(db, used)
        assert db.execute("MOVE 6000 FROM c").statusmessage == "MOVE 6000"
        assert value(db, used) - before < 100_000


@pytest.mark.parametrize("route", ROUTES)
def test_ties(items: Connection, route: str) -> None:
    items.execute(f"UPDATE items SET v = {QUERY} WHERE id % 10 = 0")
    items.execute("VACUUM items")
    ties = f"SELECT id {FROM} ORDER BY {D} FETCH FIRST 3 ROWS WITH TIES"
    second_key = f"SELECT id {FROM} ORDER BY {D}, id LIMIT 3"
    with settings(items, {"fannroute.engine": route}):
        assert sorted(routed(items, ties)) == sorted(exact(items, ties))
        assert routed(items, second_key) == exact(items, second_key)


@pytest.mark.parametrize("route", ROUTES)
def test_nearest_thousand_deleted(items: Connection, route: str) -> None:
    items.execute(f"DELETE FROM items WHERE id IN (SELECT id FROM items ORDER BY {D} LIMIT 1000)")
    with settings(items, {"fannroute.engine": route}):
        for _ in range(2):
            for where in ("true", "labels @> '{2}'"):
                check(items, Search(where, 20))
                check_exact(items, Search(where))
            items.execute("VACUUM items")


def test_writes_driven_by_a_search(items: Connection) -> None:
    nearest = f"SELECT id {FROM} ORDER BY {D} LIMIT 5"
    for write in (
        f"UPDATE items SET v = {QUERY} WHERE id IN ({nearest} FOR UPDATE) RETURNING id",
        f"DELETE FROM items USING ({nearest}) n WHERE items.id = n.id RETURNING n.id",
        f"INSERT INTO items SELECT -id, 0, labels, v {FROM} ORDER BY {D} LIMIT 5 RETURNING -id",
    ):
        expected = sorted(exact(items, nearest))
        with settings(items, {"fannroute.recall_target": 1}):
            assert sorted(routed(items, write)) == expected
