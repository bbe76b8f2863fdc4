"""Who may search, maintain and inspect an index follows PostgreSQL's rules."""

from collections.abc import Callable, Iterator

import psycopg
import pytest

from cluster import Connection
from vectors import ROUTES, Search, check, check_exact, create, routed, scans, settings, value

Denied = psycopg.errors.InsufficientPrivilege


@pytest.fixture
def user(conn: Connection, connect: Callable[..., Connection]) -> Iterator[Connection]:
    """An ordinary role with no privilege on the indexed table."""
    create(conn, 1000)
    conn.execute("CREATE INDEX i ON items USING fannroute (v, cluster) WITH (engines = 'all')")
    conn.execute("CREATE ROLE alice LOGIN")
    with connect(user="alice") as user:
        yield user
    conn.execute("DROP OWNED BY alice CASCADE; DROP ROLE alice")


def sees_statistics(user: Connection) -> bool:
    sources = ("index_stats", "benchmark", "statistics('i')", "measurements('i')")
    (seen,) = {value(user, f"SELECT EXISTS (SELECT FROM fannroute.{name})") for name in sources}
    return bool(seen)


def test_search_and_statistics_need_the_columns(conn: Connection, user: Connection) -> None:
    search = Search("cluster = 3")
    for columns in ("id", "v"):
        conn.execute(f"GRANT SELECT ({columns}) ON items TO alice")
        assert not sees_statistics(user)
        with pytest.raises(Denied):
            user.execute(f"EXPLAIN {search.sql}")
    conn.execute("GRANT SELECT (cluster) ON items TO alice")
    assert sees_statistics(user)
    check_exact(user, search)


@pytest.mark.parametrize("definition", ["(v, (labels[1]))", "(v) WHERE labels @> '{1}'"])
def test_expressions_need_the_whole_table(
    conn: Connection, user: Connection, definition: str
) -> None:
    conn.execute(f"DROP INDEX i; CREATE INDEX i ON items USING fannroute {definition}")
    conn.execute("GRANT SELECT (v) ON items TO alice")
    assert not sees_statistics(user)
    conn.execute("GRANT SELECT ON items TO alice")
    assert sees_statistics(user)


def test_maintenance_needs_maintain(conn: Connection, user: Connection) -> None:
    calls = [f"SELECT fannroute.{name}('i')" for name in ("compact", "calibrate", "verify")]
    conn.execute("GRANT SELECT, INSERT, UPDATE, DELETE ON items TO alice")
    for call in calls:
        with pytest.raises(Denied, match="permission denied for table items"):
            user.execute(call)
    user.execute("UPDATE items SET cluster = 99 WHERE id = 1")
    conn.execute("GRANT MAINTAIN ON items TO alice")
    for call in calls:
        user.execute(call)
    assert value(user, "SELECT tail_rows FROM fannroute.index_stats") == 0


def test_index_expressions_run_as_the_owner(conn: Connection, user: Connection) -> None:
    conn.execute("""
        ALTER TABLE items OWNER TO alice;
        CREATE FUNCTION as_alice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN n; END $$;
        CREATE INDEX j ON items USING fannroute (v, as_alice(id)) WHERE id < 3""")
    users = set()
    conn.add_notice_handler(lambda notice: users.add(notice.message_primary))
    conn.execute("SELECT fannroute.verify('j')")
    assert users == {"alice"}


def test_owner_builds_but_may_not_edit_table_b(conn: Connection, user: Connection) -> None:
    conn.execute("ALTER TABLE items OWNER TO alice; GRANT CREATE ON SCHEMA public TO alice")
    user.execute("DROP INDEX i; CREATE INDEX i ON items USING fannroute (v, labels)")
    assert sees_statistics(user)
    check_exact(user, Search("labels @> '{2}'"))
    for command in (
        "UPDATE fannroute.benchmark SET qps = 1",
        "DELETE FROM fannroute.benchmark",
        "TABLE fannroute.benchmark_edits",
    ):
        with pytest.raises(Denied):
            user.execute(command)


def test_row_security(conn: Connection, user: Connection) -> None:
    conn.execute("""
        GRANT SELECT ON items TO alice;
        ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON items USING (cluster = current_setting('app.tenant')::int)""")
    for tenant in (3, 4):
        user.execute(f"SET app.tenant = {tenant}")
        for route in ROUTES:
            with settings(user, {"fannroute.engine": route}):
                check(user, Search())
        assert {n % 20 for n, _ in routed(user, Search().sql)} == {tenant}

    (scan,) = scans(user, Search().sql, "ANALYZE, VERBOSE")
    assert scan["Rows Removed by Filter"] == 0, "the policy did not use the postings"
    assert not {"Matching Rows", "Heap Fetches", "8-bit Codes Scored"} & scan.keys()
    assert not any("Expected QPS" in candidate for candidate in scan["Candidates"])
    assert not sees_statistics(user)


def test_functions_see_no_hidden_row(conn: Connection, user: Connection) -> None:
    conn.execute("""
        GRANT SELECT ON items TO alice;
        ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON items USING (id % 10 = 0);
        CREATE FUNCTION tell(n int) RETURNS boolean LANGUAGE plpgsql COST 0.001
            AS $$ BEGIN RAISE NOTICE '%', n % 10; RETURN true; END $$""")
    told = set()
    user.add_notice_handler(lambda notice: told.add(notice.message_primary))
    user.execute("SET enable_sort = off")
    assert len(routed(user, Search("tell(id)").sql)) == 10
    assert told == {"0"}
