"""Every engine copes with the data that breaks the papers' own programs."""

import statistics

import pytest

from cluster import Connection
from vectors import ROUTES, Search, check, create, point, settings, value

ROWS = 4000

# How to change the table's rows.
SHAPES = {
    "200,000 labels": "labels = labels || ARRAY(SELECT generate_series(id * 50, id * 50 + 49))",
    "no label or 100": """labels = CASE id % 2 WHEN 0 THEN '{}'
                          ELSE ARRAY(SELECT generate_series(1 + id % 7, 100 + id % 7)) END""",
    "all sets distinct": "labels = labels || (100 + id)",
    "one label on every row": "labels = 1 || array_remove(labels, 1)",
    "thousands of equal vectors": f"v = CASE id % 4 WHEN 0 THEN v ELSE '{point(1)}' END",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_engine_answers(conn: Connection, shape: str) -> None:
    create(conn, ROWS)
    conn.execute(f"UPDATE items SET {SHAPES[shape]}")
    conn.execute("CREATE INDEX i ON items USING fannroute (v, labels) WITH (engines = 'all')")
    conn.execute("SELECT fannroute.verify('i'); SET enable_sort = off")
    own = value(conn, "SELECT labels::text FROM items WHERE id = 77")
    filters = ["true", f"labels = '{own}'", "labels = '{}'", "labels @> '{1}'"]
    filters += ["labels @> '{2,3}'", "labels && '{3,5,177,3850}'"]
    searches = [
        Search(where, query=f"'{point(seed)}'") for where in filters for seed in (1, -2, -3)
    ]
    for route in ROUTES:
        with settings(conn, {"fannroute.engine": route}):
            assert statistics.mean(check(conn, search) for search in searches) >= 0.9, route
