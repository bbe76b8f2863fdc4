"""In a large segment, long postings are read in place, and only around the query."""

import random

from cluster import Connection
from vectors import Search, check, check_exact, scans, settings, text, value

# Past the size from which matches are deferred, and not a whole number of words.
ROWS = 270_001
CENTRE = "'[0.5,0.5,0.5]'"
FULL_REACH = 200
# Labels 1 to 9 are scattered, 10 to 12 keep to regions, and all rows have 13.
LABELS = """array_remove(ARRAY[
    CASE WHEN random() < 0.6 THEN 1 END, CASE WHEN random() < 0.2 THEN 2 END,
    CASE WHEN random() < 0.05 THEN 3 END, CASE WHEN random() < 0.018 THEN 4 END,
    CASE WHEN random() < 0.014 THEN 5 END, CASE WHEN random() < 0.01 THEN 6 END,
    CASE WHEN random() < 0.001 THEN 7 END, CASE WHEN random() < 0.00005 THEN 8 END,
    CASE WHEN id % 2 = 0 THEN 9 ELSE 14 END,
    CASE WHEN x > 0.9 THEN 10 END, CASE WHEN x < 0.3 THEN 11 END,
    CASE WHEN y > 0.8 THEN 12 END, 13], NULL)"""
ALL_OF = "1 3 5 10 13 1,2 2,3,12 3,4 9,14 10,11 10,12 5,6 5,7 2,7 1,99"
ANY_OF = "1,2 3,4 4,5,8 10,12 9,14 5,7,99"
FILTERS = (
    *(f"labels @> '{{{each}}}'" for each in ALL_OF.split()),
    *(f"labels && '{{{each}}}'" for each in ANY_OF.split()),
    "labels = '{1,9,13}'",
    "id BETWEEN 20000 AND 150000",
    "id < 50 AND labels @> '{1}'",
    "id > 99999 AND labels @> '{2}'",
    "id > 99999 AND labels @> '{5}'",
    "east > 900000 AND id < 200000",
    "labels @> '{2}' AND labels && '{5,10}'",
    "labels @> '{2,3}' OR labels @> '{7}'",
)


def _check_filters(conn: Connection) -> None:
    chance, recalls = random.Random(0), []
    for where in FILTERS:
        search = Search(where, query=f"'{text([chance.random() for _ in range(3)])}'")
        (scan,) = scans(conn, search.sql)
        assert scan["Matching Rows"] == value(conn, f"SELECT count(*) FROM items WHERE {where}")
        assert scan["Searches"] == 1, where
        assert scan.get("Rows Removed by Filter", 0) == 0, where
        recalls.append(check(conn, search))
        with settings(conn, {"fannroute.engine": "ivf", "fannroute.effort": FULL_REACH}):
            assert check(conn, Search(where, query=CENTRE)) >= 0.9, where
    assert sum(recalls) / len(recalls) >= 0.95
    check_exact(conn, Search("labels @> '{2,3}'", query=CENTRE))


def test_matches_are_found_and_counted(conn: Connection) -> None:
    conn.execute(f"""
        SELECT setseed(0.5);
        CREATE UNLOGGED TABLE items WITH (autovacuum_enabled = off) AS
            SELECT id, {LABELS} AS labels, (x * 1e6)::int AS east,
                   ARRAY[x, y, random()]::vector(3) AS v
            FROM (SELECT id, random() AS x, random() AS y
                  FROM generate_series(1, {ROWS}) AS id) AS places;
        CREATE INDEX i ON items USING fannroute (v, labels, id, east);
        CREATE INDEX ON items USING gin (labels);
        CREATE INDEX ON items (id);
        ANALYZE items""")
    _check_filters(conn)

    conn.execute(f"DELETE FROM items WHERE id % 50 = 0 OR v <-> {CENTRE} < 0.15")
    conn.execute("VACUUM items")
    conn.execute("SELECT fannroute.verify('i')")
    _check_filters(conn)
