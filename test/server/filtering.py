"""Small tables with one filter column, and what the index proposes for conditions on it."""

import contextlib
from collections.abc import Iterator, Sequence

from cluster import Connection
from vectors import settings, value


def _insert(conn: Connection, type: str, texts: Sequence[str]) -> None:
    insert = f"INSERT INTO t (c) SELECT text::{type} FROM unnest(%s::text[]) AS text"
    conn.execute(insert, [[*texts, None]])


@contextlib.contextmanager
def fill(conn: Connection, type: str, texts: Sequence[str]) -> Iterator[None]:
    """A table t whose column c has these values and NULL, in one segment."""
    with conn.transaction(force_rollback=True):
        conn.execute(f"CREATE TABLE t (id serial, v vector(1) DEFAULT '[1]', c {type})")
        _insert(conn, type, texts)
        conn.execute("CREATE INDEX i ON t USING fannroute (v, c)")
        yield


def stages(conn: Connection, type: str, texts: Sequence[str]) -> Iterator[None]:
    """As fill(), but with each value in the tail too; and then with all of them merged."""
    with fill(conn, type, texts):
        _insert(conn, type, texts)
        yield
        conn.execute("SELECT fannroute.compact('i'), fannroute.verify('i')")
        yield


def proposals(conn: Connection, conditions: Sequence[str]) -> dict[str, int]:
    """Assert that each condition on t gets the exact plan's rows; count the false matches."""
    with settings(conn, {"enable_indexscan": "off"}):
        truths = [value(conn, f"SELECT count(*) FROM t WHERE {where}") for where in conditions]
    origin = value(conn, "SELECT v::text FROM t LIMIT 1")
    extras = {}
    for where, truth in zip(conditions, truths, strict=True):
        query = f"SELECT FROM t WHERE {where} ORDER BY v <-> '{origin}'"
        scan = value(conn, f"EXPLAIN (ANALYZE, TIMING off, FORMAT JSON) {query}")[0]["Plan"]
        assert scan["Actual Rows"] == truth, where
        extras[where] = scan["Matching Rows"] - truth
    return extras
