"""fannroute.why() names the cause, and its verdict is the planner's."""

from collections.abc import Iterator

import psycopg
import pytest

from cluster import Cluster, Connection
from vectors import Row, create, database, point, scans, settings, value

Q = f"'{point(-1)}'"
D = f"v <-> {Q}"
NEAR = f"ORDER BY {D} LIMIT 10"

# A query's tail, whether it is routed, and words of the cause.
CASES = [
    (f"items WHERE labels @> '{{1}}' AND {D} < 3 {NEAR}", True, "nothing holds it back"),
    (f"items {NEAR} FOR UPDATE", True, "nothing holds it back"),
    (f"items WHERE cluster = 3 {NEAR}", True, '"cluster", which is not a column of index "ours"'),
    (f"items WHERE cardinality(labels) > 1 {NEAR}", True, 'condition on "labels" as it is'),
    (f"items WHERE {D} < 3 ORDER BY {D}", True, "has no LIMIT"),
    (f"items ORDER BY {D} LIMIT 5 + random()", True, "is volatile"),
    (f"items GROUP BY {D} {NEAR}", True, "grouping"),
    (f"items WHERE id = 7 OR id = 9 {NEAR}", False, "cheaper"),
    (f"plain {NEAR}", False, "no valid fannroute index"),
    (f"partial {NEAR}", False, "do not imply its predicate"),
    (f"items ORDER BY v <=> {Q} LIMIT 10", False, "another distance: <->, not <=>"),
    (f"items ORDER BY v::halfvec(16) <-> {Q} LIMIT 10", False, "another column or expression"),
    (f"items ORDER BY v <+> {Q} LIMIT 10", False, "the operator <+>"),
    (f"items ORDER BY l2_distance(v, {Q}) LIMIT 10", False, "as a function"),
    (f"items ORDER BY {D} DESC LIMIT 10", False, "descending"),
    (f"items ORDER BY ({D}) + 0 LIMIT 10", False, "asks for an exact sort"),
    (f"items ORDER BY ({D}) * cluster LIMIT 10", False, "more than the distance"),
    (f"items ORDER BY cluster, {D} LIMIT 10", False, "not the first sort key"),
    ("items ORDER BY v <-> (v + v) LIMIT 10", False, "depends on the row"),
    (f"items WHERE {D} < 3", False, "does not sort it by a distance"),
    (f"items TABLESAMPLE SYSTEM (9) {NEAR}", False, "samples"),
    (f"generate_series(1, 9) n LEFT JOIN items ON id = n {NEAR}", False, "outer join"),
    ("items, (SELECT v AS q FROM plain LIMIT 2) s ORDER BY v <-> q", False, "another table"),
    ("pg_class", False, "reads no table"),
]


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "why") as conn:
        create(conn, 3000)
        conn.execute("""
            CREATE INDEX ours ON items USING fannroute (v, labels);
            CREATE TABLE plain AS SELECT * FROM items WHERE id <= 500;
            CREATE TABLE partial AS TABLE plain;
            CREATE INDEX ON partial USING fannroute (v) WHERE cluster > 3;
            ANALYZE""")
        yield conn


def why(conn: Connection, query: str) -> list[Row]:
    ask = "SELECT routed, cause, remedy, relation::text FROM fannroute.why(%s)"
    return conn.execute(ask, [query]).fetchall()


@pytest.mark.parametrize(("tail", "routed", "words"), CASES, ids=[case[2] for case in CASES])
def test_cause(db: Connection, tail: str, routed: bool, words: str) -> None:
    first = why(db, f"SELECT FROM {tail}")[0]
    assert first[0] == routed == bool(scans(db, f"SELECT FROM {tail}", "COSTS"))
    assert words in first[1]


@pytest.mark.parametrize(
    ("name", "setting"),
    [("fannroute.enable", "off"), ("enable_indexscan", "off"), ("fannroute.recall_target", "1")],
)
def test_setting(db: Connection, name: str, setting: str) -> None:
    with settings(db, {name: setting}):
        ((_, cause, _, _),) = why(db, f"SELECT FROM items {NEAR}")
    assert f"{name} is {setting}" in cause


def test_suggested_index_is_the_remedy(db: Connection) -> None:
    query = 'SELECT FROM "Odd name" ORDER BY "V" <#> $1 LIMIT $2'
    with db.transaction(force_rollback=True):
        db.execute('CREATE TABLE "Odd name" AS SELECT v::halfvec(16) AS "V" FROM items')
        ((routed, _, remedy, relation),) = why(db, query)
        assert (routed, relation) == (False, '"Odd name"')
        db.execute(remedy)
        assert why(db, query)[0][0]


def test_query_is_not_run(db: Connection) -> None:
    query = "SELECT 1 / (id - id) FROM items ORDER BY v <-> (SELECT v FROM items LIMIT 1) LIMIT 1"
    assert [row[0] for row in why(db, query)] == [True]
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        why(db, "DELETE FROM items")
    assert value(db, "SELECT count(*) FROM items") == 3000


def test_caller_needs_the_right_to_run_it(db: Connection) -> None:
    with db.transaction(force_rollback=True):
        db.execute("CREATE ROLE asker; GRANT SELECT ON plain TO asker; SET LOCAL ROLE asker")
        assert why(db, f"SELECT FROM plain {NEAR}")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="items"):
            why(db, f"SELECT FROM items {NEAR}")
