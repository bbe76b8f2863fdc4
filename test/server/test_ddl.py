"""An index stays whole and in use through DDL, rollbacks and changes to its table."""

from collections.abc import Callable

import psycopg
import pytest

from cluster import Connection
from vectors import (
    ENGINES,
    ROUTES,
    Search,
    check,
    check_exact,
    create,
    exact,
    load,
    point,
    routed,
    scans,
    settings,
    value,
)

INDEX = "i ON items USING fannroute (v, labels) WITH (engines = 'all')"
RELOAD = "INSERT INTO items SELECT * FROM original"
SEARCH = Search("labels @> '{1}'")

# Each statement is sent by itself, since some cannot run in a transaction.
CHANGES = {
    "create concurrently": f"DROP INDEX CONCURRENTLY i; CREATE INDEX CONCURRENTLY {INDEX}",
    "reindex": "REINDEX INDEX i",
    "reindex concurrently": "REINDEX TABLE CONCURRENTLY items",
    "vacuum full": "VACUUM FULL items",
    "vacuum without cleanup": "VACUUM (INDEX_CLEANUP off) items",
    "parallel vacuum": """SET min_parallel_index_scan_size = 0; CREATE INDEX ON items (cluster);
        VACUUM (PARALLEL 2) items""",
    "cluster": "CLUSTER items USING items_pkey",
    "truncate": f"TRUNCATE items; {RELOAD}",
    "truncate twice": f"""BEGIN; TRUNCATE items; {RELOAD}; {SEARCH.sql};
        TRUNCATE items; {RELOAD} WHERE id > 700; COMMIT""",
    "truncate undone": f"BEGIN; TRUNCATE items; {RELOAD} WHERE id > 700; {SEARCH.sql}; ROLLBACK",
    "reindex undone": f"BEGIN; SAVEPOINT s; REINDEX INDEX i; {SEARCH.sql}; ROLLBACK TO s; COMMIT",
    "drop undone": f"BEGIN; DROP INDEX i; {SEARCH.sql}; ROLLBACK",
    "writes undone": "BEGIN; UPDATE items SET v = v + v; SELECT fannroute.compact('i'); ROLLBACK",
    "slots reused": f"DELETE FROM items; VACUUM items; {RELOAD} ORDER BY id DESC",
    "all rows updated": "UPDATE items SET labels = labels || 1, v = v + v; VACUUM items",
    "hot chains": "; ".join(["UPDATE items SET cluster = cluster + 1"] * 3),
    "built over hot chains": f"""DROP INDEX i; UPDATE items SET v = v + v;
        UPDATE items SET v = v + v WHERE id % 3 = 0; CREATE INDEX {INDEX}""",
    "label type": "ALTER TABLE items ALTER labels TYPE text[]",
    "vector type": "ALTER TABLE items ALTER v TYPE halfvec(16)",
    "same type": "ALTER TABLE items ALTER v TYPE vector(16)",
    "dimensions undeclared": """ALTER TABLE items ALTER v TYPE vector;
        UPDATE items SET v = v + v WHERE id < 9""",
    "domain": "CREATE DOMAIN embedding AS vector(16); ALTER TABLE items ALTER v TYPE embedding",
    "other columns": "ALTER TABLE items DROP cluster, ADD extra int DEFAULT 5",
    "unlogged": f"ALTER TABLE items SET UNLOGGED; {SEARCH.sql}; ALTER TABLE items SET LOGGED",
    "tablespace": f"""SET allow_in_place_tablespaces = on; CREATE TABLESPACE s LOCATION '';
        ALTER INDEX i SET TABLESPACE s; {SEARCH.sql};
        ALTER INDEX i SET TABLESPACE pg_default; DROP TABLESPACE s""",
}


def assert_sound(conn: Connection, index: str = "i") -> None:
    conn.execute("SELECT fannroute.verify(%s)", [index])
    with settings(conn, {"enable_sort": "off"}):
        assert check(conn, Search(limit="ALL")) == 1
        for route in ROUTES:
            with settings(conn, {"fannroute.engine": route}):
                check(conn, SEARCH)


@pytest.mark.parametrize("name", CHANGES)
def test_change(conn: Connection, connect: Callable[[], Connection], name: str) -> None:
    create(conn, 700)
    conn.execute(f"CREATE INDEX {INDEX}")
    load(conn, 100, first=701)
    conn.execute("CREATE TABLE original AS TABLE items; DELETE FROM items WHERE id % 11 = 0")
    # Both sessions have the old index in their caches.
    other = connect()
    other.execute(f"PREPARE q AS {SEARCH.sql}; EXECUTE q")
    check(conn, SEARCH)
    for command in CHANGES[name].split(";"):
        conn.execute(command)
    for session in (conn, other):
        assert_sound(session)
    with settings(other, {"fannroute.recall_target": 1}):
        assert routed(other, "EXECUTE q") == exact(other, SEARCH.sql)


@pytest.mark.parametrize("kind", ["UNLOGGED TABLE", "TEMPORARY TABLE"])
def test_table_kind(conn: Connection, kind: str) -> None:
    conn.execute("SET temp_buffers = '800kB'")
    create(conn, 1500, kind=kind)
    conn.execute(f"CREATE INDEX {INDEX}")
    conn.execute("UPDATE items SET v = v + v")
    assert_sound(conn)
    conn.execute("VACUUM items")
    assert_sound(conn)
    assert value(conn, "SELECT live_rows FROM fannroute.index_stats") == 1500


def test_table_emptied_on_commit(conn: Connection, connect: Callable[[], Connection]) -> None:
    conn.execute(f"""CREATE TEMP TABLE items (id int, cluster int, labels int[], v vector(16))
                     ON COMMIT DELETE ROWS; CREATE INDEX {INDEX}""")
    for first in (1, 5001):
        with conn.transaction():
            load(conn, 1500, first=first)
            assert_sound(conn)
    assert value(conn, "SELECT live_rows FROM fannroute.index_stats") == 0

    other = connect()
    assert value(other, "SELECT count(*) FROM fannroute.index_stats") == 0
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="other sessions"):
        other.execute(
            "SELECT fannroute.compact(%s::oid)", [value(conn, "SELECT 'i'::regclass::oid")]
        )


def test_index_made_before_the_load(conn: Connection) -> None:
    create(conn, 0)
    conn.execute(f"CREATE INDEX {INDEX}")
    assert_sound(conn)
    load(conn, 6000)
    assert_sound(conn)
    conn.execute("VACUUM ANALYZE items")
    assert_sound(conn)
    layout = "SELECT live_rows, unmerged_rows, segments FROM fannroute.index_stats"
    assert conn.execute(layout).fetchone() == (6000, 0, 1)
    measured = conn.execute("SELECT DISTINCT engine FROM fannroute.benchmark")
    assert {engine for (engine,) in measured} == set(ENGINES)
    recalls = [check(conn, Search(SEARCH.where, query=f"'{point(-n)}'")) for n in range(1, 31)]
    assert sum(recalls) / len(recalls) >= 0.92


def test_engines_are_changed_by_the_next_vacuum(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("CREATE INDEX i ON items USING fannroute (v, labels) WITH (engines = prefilter)")
    for option, engines in (("all", set(ENGINES)), ("IVF", {"prefilter", "ivf"})):
        conn.execute(f"ALTER INDEX i SET (engines = '{option}')")
        check_exact(conn, SEARCH)
        conn.execute("VACUUM items")
        (scan,) = scans(conn, SEARCH.sql, "VERBOSE")
        assert {candidate["Engine"] for candidate in scan["Candidates"]} == engines


def test_dimensions_change(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute(f"CREATE INDEX {INDEX}")
    check(conn, SEARCH)
    conn.execute("ALTER TABLE items ALTER v TYPE vector(4) USING subvector(v, 1, 4)")
    check_exact(conn, Search(query=f"'{point(-1, 4)}'"))


def test_least_maintenance_work_mem(conn: Connection) -> None:
    create(conn, 11_000)
    conn.execute("SET maintenance_work_mem = '64kB'")
    conn.execute(f"CREATE INDEX {INDEX}")
    assert_sound(conn)
    for route in ROUTES:
        with settings(conn, {"fannroute.engine": route}):
            recalls = [check(conn, Search(query=f"'{point(-n)}'")) for n in range(1, 21)]
        assert sum(recalls) / len(recalls) >= 0.9, route


def test_materialized_view(conn: Connection) -> None:
    create(conn, 1000, table="source")
    conn.execute(f"""CREATE MATERIALIZED VIEW items AS TABLE source;
                     CREATE UNIQUE INDEX ON items (id); CREATE INDEX {INDEX}""")
    for how in ("", "CONCURRENTLY"):
        conn.execute("UPDATE source SET v = v + v WHERE id % 2 = 0")
        conn.execute(f"REFRESH MATERIALIZED VIEW {how} items")
        assert_sound(conn)


def test_drop_extension_and_pgvector_in_another_schema(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute(f"CREATE INDEX {INDEX}; UPDATE fannroute.benchmark SET qps = 1")
    check(conn, SEARCH)
    conn.execute("DROP EXTENSION fannroute CASCADE")
    assert value(conn, "SELECT to_regnamespace('fannroute') IS NULL AND to_regclass('i') IS NULL")
    assert len(conn.execute(SEARCH.sql).fetchall()) == 10

    conn.execute("""CREATE SCHEMA "Extensions"; ALTER EXTENSION vector SET SCHEMA "Extensions";
                    CREATE EXTENSION fannroute""")
    conn.execute(f"CREATE INDEX {INDEX}")
    check_exact(conn, Search(operator='OPERATOR("Extensions".<->)'))
    conn.execute("""SET search_path = public, "Extensions";
                    CREATE INDEX "Odd Name" ON items USING fannroute (v vector_cosine_ops)""")
    check_exact(conn, Search(operator="<=>"))
    conn.execute("UPDATE fannroute.benchmark SET recall = 0")
    assert scans(conn, Search().sql)[0]["Engine"] == "prefilter"


def test_pgvector_cannot_move_away_from_our_operator_classes(conn: Connection) -> None:
    conn.execute("CREATE SCHEMA elsewhere")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="other extensions prevent it"):
        conn.execute("ALTER EXTENSION vector SET SCHEMA elsewhere")
