"""An index outlives ALTER EXTENSION UPDATE and pg_upgrade, with its edits of table B."""

import contextlib
from typing import Any

from cluster import Cluster, Connection
from sources import VERSION, pg_config, postgres
from stress import insert_sql, prefer_index
from vectors import Search, check, check_exact, create, scans, settings, value

# Each type has its own hash function, and PostgreSQL 18 gave several of them a new one.
COLUMNS = {
    "bool": "id % 3 = 0",
    "int2": "id % 7",
    "int8": "id % 7 * 10000000000",
    "float8": "id % 7 / 3.0",
    "numeric": "id % 7 / 3.0",
    "text": "'é' || id % 7",
    "bytea": "int4send(id % 7)",
    "uuid": "md5((id % 7)::text)",
    "date": "make_date(2020, 1, 1 + id % 7)",
    "timestamptz": "to_timestamp(id % 7)",
    "mood": "(enum_range(NULL::mood))[1 + id % 2]",
    "jsonb": "jsonb_build_object('kind', id % 7)",
    "text[]": "ARRAY['a' || id % 7, 'b']",
}
NAMES = [f"a_{type.replace('[]', '_array')}" for type in COLUMNS]
SEARCH = Search("labels @> '{1}'")


def fill(conn: Connection) -> None:
    """A calibrated segment with dead rows, inserters' segments, a tail, edits and a network."""
    conn.execute("CREATE EXTENSION fannroute CASCADE; CREATE TYPE mood AS ENUM ('sad', 'glad')")
    create(conn, 3000)
    for name, (type, expression) in zip(NAMES, COLUMNS.items(), strict=True):
        conn.execute(f"ALTER TABLE items ADD {name} {type}")
        conn.execute(f"UPDATE items SET {name} = ({expression})::{type}")
    conn.execute(
        f"CREATE INDEX items_index ON items USING fannroute (v, labels, {', '.join(NAMES)})"
        " WITH (engines = 'ivf, postfilter, ung')"
    )
    conn.execute("DELETE FROM items WHERE id % 50 = 0")
    conn.execute("VACUUM items")
    conn.execute(insert_sql(10_000, 700))
    conn.execute("DELETE FROM fannroute.benchmark WHERE engine IN ('ivf', 'ung')")
    conn.execute("UPDATE fannroute.benchmark SET recall = 1, qps = 1e9 WHERE engine = 'postfilter'")
    conn.execute(
        """INSERT INTO fannroute.trained_models
           SELECT 'items_index'::regclass, engine, version, now(), weights
           FROM fannroute.shipped_models() WHERE engine = 'postfilter'"""
    )


def state(conn: Connection) -> list[Any]:
    """Check the index, and return what an upgrade must leave as it is."""
    prefer_index(conn).execute("SELECT fannroute.verify('items_index')")
    matches = []
    for name, type in zip(NAMES, COLUMNS, strict=True):
        constant = value(conn, f"SELECT quote_literal({name}) FROM items WHERE id = 3")
        search = Search(f"{name} = {constant}::{type}")
        check_exact(conn, search)
        matches.append(scans(conn, search.sql)[0]["Matching Rows"])
    for where in ("a_float8 > 1", "a_date < '2020-01-03'", """a_jsonb @> '{"kind": 3}'"""):
        check_exact(conn, Search(where))
        matches.append(scans(conn, Search(where).sql)[0]["Matching Rows"])
    assert max(matches) < 2000, "the index does not see a condition"
    for engine in ("auto", "ivf", "postfilter", "ung"):
        with settings(conn, {"fannroute.engine": engine}):
            check(conn, SEARCH)
    assert scans(conn, SEARCH.sql)[0]["Engine"] == "postfilter", "the edits are not followed"
    return [
        matches,
        conn.execute("TABLE fannroute.index_stats").fetchall(),
        conn.execute("TABLE fannroute.benchmark ORDER BY calibration, entry").fetchall(),
        conn.execute("TABLE fannroute.models").fetchall(),
    ]


def test_alter_extension() -> None:
    with postgres(18), Cluster() as cluster:
        with cluster.connect() as conn:
            fill(conn)
            before = state(conn)
        # As a release's update script would be: it can name the library and pgvector's schema.
        update = pg_config("--sharedir") / f"extension/fannroute--{VERSION}--next.sql"
        update.write_text(
            """CREATE FUNCTION fannroute.added(regclass, @extschema:vector@.vector) RETURNS void
               AS 'MODULE_PATHNAME', 'fann_verify_index' LANGUAGE C"""
        )
        update.chmod(0o644)
        with cluster.connect() as conn:
            conn.execute("ALTER EXTENSION fannroute UPDATE TO next")
            conn.execute("SELECT fannroute.added('items_index', '[1]')")
            assert state(conn) == before


def test_pg_upgrade() -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(postgres(17))
        old, old_programs = stack.enter_context(Cluster()), pg_config("--bindir")
        with old.connect() as conn:
            assert conn.info.server_version // 10_000 == 17
            fill(conn)
            before = state(conn)
        old.stop()
        old.run("pg_checksums", "--enable", "--no-sync", old.data)  # 18's default

        stack.enter_context(postgres(18))
        new = stack.enter_context(Cluster())
        new.stop()
        new.run(
            *("pg_upgrade", "--no-sync", "--socketdir", new.directory),
            *("--old-bindir", old_programs, "--old-datadir", old.data),
            *("--new-bindir", pg_config("--bindir"), "--new-datadir", new.data),
        )
        new.start()
        with new.connect() as conn:
            assert conn.info.server_version // 10_000 == 18
            assert state(conn) == before
            conn.execute(insert_sql(20_000, 700))
            conn.execute("VACUUM items")
            conn.execute("SELECT fannroute.compact('items_index'), fannroute.verify('items_index')")
            check_exact(conn, SEARCH)
