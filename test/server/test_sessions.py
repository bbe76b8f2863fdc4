"""What a backend keeps from one query to the next, and what it is told when it connects."""

from collections.abc import Callable

import psycopg
import pytest

from cluster import Connection
from vectors import Search, check, check_exact, create, routed, value

MEGABYTE = 2**20
MEMORY = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE name ^@ 'fannroute'"
LABELS_PER_QUERY = 40_000


def _ask_for_new_labels(conn: Connection, table: str, number: int) -> int:
    """Each label leaves a note in the cache. Returns the memory in use afterwards."""
    first = 100 + number * LABELS_PER_QUERY
    labels = f"ARRAY(SELECT generate_series({first}, {first + LABELS_PER_QUERY}))"
    assert routed(conn, Search(f"labels && {labels}", table=table).sql) == []
    return int(value(conn, MEMORY))


def test_cached_postings_are_bounded(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels); SET enable_sort = off")
    used = [_ask_for_new_labels(conn, "items", number) for number in range(16)]
    assert 32 * MEGABYTE < max(used) < 48 * MEGABYTE
    assert min(used[used.index(max(used)) :]) < 8 * MEGABYTE
    check_exact(conn, Search("labels && '{2,3}'"))


def test_the_caches_of_many_indexes_are_bounded(conn: Connection) -> None:
    create(conn, 200)
    conn.execute("SET enable_sort = off")
    used = []
    for number in range(32):
        conn.execute(f"""CREATE TABLE copy{number} AS TABLE items;
                         CREATE INDEX ON copy{number} USING fannroute (v, labels)""")
        used.append(_ask_for_new_labels(conn, f"copy{number}", 0))
    assert used[0] * len(used) > 128 * MEGABYTE
    assert min(used[16:]) < 68 * MEGABYTE


def test_every_instruction_set_searches_the_same_index(connect: Callable[..., Connection]) -> None:
    conn = connect()
    create(conn, 3000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    with pytest.raises(psycopg.errors.CantChangeRuntimeParam):
        conn.execute("SET fannroute.kernels = scalar")
    for name in value(conn, "SELECT enumvals FROM pg_settings WHERE name = 'fannroute.kernels'"):
        other = connect(options=f"-c fannroute.kernels={name}")
        assert check(other, Search("labels @> '{1}'")) >= 0.9
        check_exact(other, Search())
        assert value(other, "SHOW fannroute.kernels") == name
