"""A union of so few rows that it is sorted, and not made of bits."""

from cluster import Connection
from vectors import Search, check


def test_a_label_that_the_segment_lacks(conn: Connection) -> None:
    conn.execute("""CREATE TABLE items AS SELECT id, ARRAY[id] AS labels,
                        ARRAY[id, id % 7]::vector(2) AS v FROM generate_series(1, 20000) id;
                    CREATE INDEX ON items USING fannroute (v, labels); SET enable_sort = off""")
    for labels in ("{5,-1}", "{5,6,-1}", "{5,6,-1,-2}", "{-1,-2}"):
        assert check(conn, Search(f"labels && '{labels}'", query="'[0,0]'")) == 1
