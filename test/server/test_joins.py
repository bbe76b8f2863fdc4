"""Joins and row locks: approximate under a LIMIT, yet full and in order."""

from collections.abc import Iterator

import psycopg
import pytest

from cluster import Cluster, Connection
from vectors import Row, create, database, exact, point, routed, scanning, scans, settings

QUERY = f"'{point(-1)}'"
D = f"v <-> {QUERY}"
CARELESS = {"fannroute.recall_target": 0.1, "fannroute.effort": 1, "fannroute.engine": "ivf"}
JOINED = f"SELECT id, {D} AS d FROM items JOIN collections c ON c.number = cluster"

# The scan is run for each row of the other tables, with their values.
INNER = {
    "by name": f"{JOINED} WHERE c.name = 'c7' ORDER BY d LIMIT 10",
    "by two names": f"{JOINED} WHERE c.name IN ('c7', 'c9') ORDER BY d, id LIMIT 10 OFFSET 3",
    "by no name": f"{JOINED} WHERE c.name = 'none' ORDER BY d LIMIT 10",
    "with a further clause": f"""{JOINED} AND id % 3 <> c.number % 3 WHERE c.name = 'c7'
        ORDER BY d LIMIT 10""",
    "in a subquery": f"""SELECT id FROM items WHERE cluster IN (SELECT number FROM collections
        WHERE name = 'c7') ORDER BY {D} LIMIT 10""",
    "vector from a joined row": """WITH q AS (SELECT v FROM items WHERE id = 5)
        SELECT id FROM items, q ORDER BY items.v <-> q.v LIMIT 10""",
    "both": """SELECT b.id FROM items a JOIN items b ON b.cluster = a.cluster + 1
        WHERE a.id IN (5, 6) AND b.v <-> a.v < 6 ORDER BY b.v <-> a.v LIMIT 10""",
}


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "joins") as conn:
        create(conn, 12000)
        conn.execute("""
            CREATE INDEX ON items USING fannroute (v, cluster);
            CREATE TABLE collections (number int PRIMARY KEY, name text UNIQUE);
            INSERT INTO collections SELECT n, 'c' || n FROM generate_series(0, 19) n;
            CREATE TABLE details (id int PRIMARY KEY, tag int);
            INSERT INTO details SELECT id, abs(hashint4(id)) % 1000 FROM items;
            ANALYZE""")
        yield conn


def assert_full_and_ordered(found: list[Row], expected: list[Row], passing: list[Row]) -> None:
    """Of rows that are an id and a distance."""
    assert len(set(found)) == len(found) == len(expected)
    assert set(found) <= set(passing)
    assert [d for _, d in found] == sorted(d for _, d in found)


@pytest.mark.parametrize("name", INNER)
def test_joined_values_reach_the_search(db: Connection, name: str) -> None:
    with settings(db, {"fannroute.recall_target": 1}):
        assert db.execute(INNER[name]).fetchall() == exact(db, INNER[name])
    (scan,) = scans(db, INNER[name])
    assert scan["Actual Rows"] <= 14
    assert scan.get("Heap Fetches", 0) < 100


def test_join_that_keeps_every_row_is_approximate(db: Connection) -> None:
    (scan,) = scans(db, f"{JOINED} WHERE cluster = 7 ORDER BY d LIMIT 10")
    assert scan["Searches"] == 1
    assert scan["8-bit Codes Scored"] < scan["Matching Rows"] / 2


@pytest.mark.parametrize("share", [500, 50, 5, 1])
def test_filter_on_the_joined_table(db: Connection, share: int) -> None:
    hits = 0
    for seed in range(-10, 0):
        rows = f"""SELECT id, v <-> '{point(seed)}' AS d FROM items JOIN details USING (id)
                   WHERE tag + 0 < {share}"""
        query = f"{rows} ORDER BY d LIMIT 20"
        expected = exact(db, query)
        hits += len(set(routed(db, query)) & set(expected))
        with settings(db, CARELESS):
            assert_full_and_ordered(routed(db, query), expected, exact(db, rows))
    assert hits >= 0.95 * 10 * len(expected)


def test_bad_limit_is_reported_as_ever(db: Connection) -> None:
    with pytest.raises(psycopg.errors.InvalidRowCountInResultOffsetClause):
        db.execute(f"{JOINED} ORDER BY d LIMIT 5 OFFSET -9")
    with pytest.raises(psycopg.errors.InvalidRowCountInLimitClause):
        db.execute(f"{JOINED} ORDER BY d LIMIT -5 OFFSET 9")


@pytest.mark.parametrize("unlocked", [2, 50, 1500])
def test_skip_locked_is_still_full(db: Connection, shared_cluster: Cluster, unlocked: int) -> None:
    rows = f"SELECT id, {D} AS d FROM items"
    free = f"{rows} WHERE id % {unlocked} = 0"
    with shared_cluster.connect("joins") as other, other.transaction():
        other.execute(f"SELECT FROM items WHERE id % {unlocked} <> 0 FOR UPDATE")
        with settings(db, CARELESS):
            found = routed(db, f"{rows} ORDER BY d LIMIT 20 FOR UPDATE SKIP LOCKED")
    assert_full_and_ordered(found, exact(db, f"{free} LIMIT 20"), exact(db, free))


def test_only_the_rows_returned_are_locked(db: Connection, shared_cluster: Cluster) -> None:
    query = f"SELECT id FROM items ORDER BY {D} LIMIT 10 FOR UPDATE"
    with db.transaction(), shared_cluster.connect("joins") as other:
        locked = routed(db, query)
        free = other.execute("SELECT id FROM items FOR UPDATE SKIP LOCKED").fetchall()
    assert sorted(locked + free) == [(n,) for n in range(1, 12001)]
    assert scans(db, query)[0]["8-bit Codes Scored"] < 1000


@pytest.mark.parametrize("lock", ["", "FOR UPDATE"])
@pytest.mark.parametrize("limit", ["", "LIMIT 10"])
def test_update_where_current_of(db: Connection, limit: str, lock: str) -> None:
    with db.transaction(force_rollback=True), scanning(db):
        db.execute(f"DECLARE c CURSOR FOR SELECT id FROM items ORDER BY {D} {limit} {lock}")
        fetched = db.execute("FETCH 3 FROM c").fetchall()
        update = "UPDATE items SET cluster = -1 WHERE CURRENT OF c RETURNING id"
        assert db.execute(update).fetchall() == fetched[-1:]
