"""fannroute.measure_recall(): its answer, and that it leaves no trace."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import psycopg
import pytest
from psycopg import errors
from psycopg.rows import dict_row

from cluster import Connection
from vectors import Search, create, exact, point, routed, value

NEAR = f"v <-> '{point(-1)}'"


def measure(conn: Connection, query: str) -> dict[str, Any]:
    cursor = conn.cursor(row_factory=dict_row)
    (row,) = cursor.execute("SELECT * FROM fannroute.measure_recall(%s)", [query]).fetchall()
    return row


def share_found(conn: Connection, query: str) -> float:
    truth = Counter(exact(conn, query))
    return (Counter(routed(conn, query)) & truth).total() / truth.total()


@pytest.fixture
def items(conn: Connection) -> Connection:
    create(conn, 1000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    return conn


def test_recall_of_a_poor_search(conn: Connection) -> None:
    """pgvector's index is there, as poor, and must not be taken for the truth."""
    near = f"v <-> '{point(-1, dims=64)}'"
    create(conn, 3000, dims=64)
    conn.execute(f"""
        CREATE INDEX ON items USING fann_ivfpq (v, labels) WITH (ivfpq_slice_dims = 32);
        CREATE INDEX ON items USING ivfflat (v) WITH (lists = 200);
        CREATE FUNCTION nearest() RETURNS SETOF int LANGUAGE plpgsql
            AS $$ BEGIN RETURN QUERY SELECT id FROM items ORDER BY {near} LIMIT 20; END $$;
        SET fannroute.engine = ivfpq; SET fannroute.effort = 1""")
    ids = f"SELECT id FROM items ORDER BY {near} LIMIT 20"
    recall = share_found(conn, ids)
    assert 0 < recall < 1
    repeats = f"SELECT odd FROM (SELECT id % 2 AS odd FROM items ORDER BY {near} LIMIT 20) s"
    expected = {
        ids: recall,
        "SELECT nearest()": recall,
        f"SELECT to_json(i) FROM ({ids}) i": recall,
        f"SELECT FROM items ORDER BY {near} LIMIT 20": recall,
        f"SELECT 1, clock_timestamp() FROM items ORDER BY {near} LIMIT 20": recall,
        f"SELECT 1 FROM (SELECT {near} AS d FROM items) s ORDER BY d LIMIT 20": recall,
        f"SELECT id FROM ({ids}) s ORDER BY 0 * id::float8": recall,
        f"""SELECT 1 FROM (SELECT {near} AS d FROM items ORDER BY 1 LIMIT 20) s,
            LATERAL (SELECT 1 - d AS score) l ORDER BY score DESC""": recall,
        repeats: share_found(conn, repeats),
    }
    conn.execute("SET enable_sort = off")
    results = {query: measure(conn, query) for query in expected}
    assert {query: result["recall"] for query, result in results.items()} == expected
    for result in results.values():
        assert result["routed_rows"] == result["exact_rows"] == 20
        assert min(result["routed_ms"], result["exact_ms"]) > 0


def test_ties_are_found(items: Connection) -> None:
    items.execute(f"INSERT INTO items SELECT -id, 0, labels, '{point(-1)}' FROM items")
    items.execute("SELECT fannroute.compact(index_name) FROM fannroute.index_stats")
    query = f"SELECT id FROM items ORDER BY {NEAR} LIMIT 10 OFFSET 5"
    assert share_found(items, query) < 1
    assert measure(items, query)["recall"] == 1


def test_a_random_vector_is_the_same_both_times(items: Connection) -> None:
    items.execute("SET fannroute.recall_target = 1")
    search = Search(query="(SELECT v FROM items ORDER BY random() LIMIT 1)")
    assert measure(items, search.sql)["recall"] == 1


def test_nothing_to_find(items: Connection) -> None:
    items.execute("SET enable_sort = off")
    result = measure(items, Search("labels @> '{99}'").sql)
    assert (result["recall"], result["routed_rows"], result["exact_rows"]) == (None, 0, 0)


@pytest.mark.parametrize("function", ["measure_recall", "query_features"])
def test_only_reads(items: Connection, function: str) -> None:
    items.execute("""
        CREATE SEQUENCE numbers;
        CREATE TEMP TABLE notes (n int);
        CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM items RETURNING 1';
        CREATE FUNCTION early() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT wipe()';
        CREATE FUNCTION note() RETURNS int LANGUAGE sql
            AS 'INSERT INTO notes VALUES (1) RETURNING 1'""")
    search = Search().sql
    call = f"SELECT * FROM fannroute.{function}(%s)"
    state = "SELECT array_agg(setting ORDER BY name) FROM pg_settings"
    with items.transaction():
        before = value(items, state)
        for query, error in {
            "": errors.InvalidParameterValue,
            f"{search}; {search}": errors.InvalidParameterValue,
            f"EXPLAIN {search}": errors.InvalidParameterValue,
            "DELETE FROM items": errors.InvalidParameterValue,
            "SELECT * INTO other FROM items": errors.InvalidParameterValue,
            f"WITH gone AS (DELETE FROM items) {search}": errors.InvalidParameterValue,
            f"{search} FOR UPDATE": errors.InvalidParameterValue,
            f"SELECT * FROM ({search} FOR UPDATE) s": errors.ReadOnlySqlTransaction,
            f"SELECT wipe() FROM ({search}) s": errors.ReadOnlySqlTransaction,
            f"SELECT early() FROM ({search}) s": errors.ReadOnlySqlTransaction,
            f"SELECT nextval('numbers') FROM ({search}) s": errors.ReadOnlySqlTransaction,
            "SELECT set_config('transaction_read_only', 'off', true)": errors.ActiveSqlTransaction,
            Search(query="$1").sql: errors.UndefinedParameter,
            "SELECT id FROM items ORDER BY id LIMIT 1": errors.ObjectNotInPrerequisiteState,
        }.items():
            with pytest.raises(error), items.transaction():
                items.execute(call, [query])
        harmless = f"SELECT note(), set_config('work_mem', '77kB', false) FROM ({search}) s"
        items.execute(call, [harmless])
        assert value(items, state) == before
        assert value(items, "SELECT count(*) FROM notes") == 0
        assert items.execute("DELETE FROM items").rowcount == 1000


def test_an_error_in_the_exact_run_restores_the_settings(items: Connection) -> None:
    query = f"SELECT 1 / current_setting('enable_indexscan')::bool::int FROM ({Search().sql}) s"
    with pytest.raises(errors.DivisionByZero):
        measure(items, query)
    assert len(routed(items, Search().sql)) == 10


def test_a_syntax_error_points_into_the_query(conn: Connection) -> None:
    with pytest.raises(errors.SyntaxError) as caught:
        measure(conn, "SELECT 1 FORM items")
    diagnostic = caught.value.diag
    assert (diagnostic.internal_position, diagnostic.statement_position) == ("15", None)


def test_runs_as_the_caller(items: Connection, connect: Callable[..., Connection]) -> None:
    items.execute("CREATE ROLE measurer LOGIN")
    with connect(user="measurer") as user:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            measure(user, Search().sql)
        items.execute("""GRANT SELECT ON items TO measurer;
                         ALTER TABLE items ENABLE ROW LEVEL SECURITY;
                         CREATE POLICY own ON items USING (id <= 7)""")
        user.execute("SET enable_sort = off")
        result = measure(user, Search().sql)
        assert (result["recall"], result["routed_rows"], result["exact_rows"]) == (1, 7, 7)
    items.execute("DROP OWNED BY measurer; DROP ROLE measurer")
