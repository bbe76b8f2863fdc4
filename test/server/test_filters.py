"""Conditions: each gives PostgreSQL's answer, and those the index can see use its postings."""

from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from vectors import (
    ROUTES,
    Search,
    check,
    check_exact,
    create,
    database,
    load,
    point,
    scans,
    settings,
    value,
)

ODD_LABELS = ["{}", None, "{3,3,1}", "{3,1}", "{1,NULL}", "{NULL}", "{{1,2},{3,4}}", "[5:6]={1,3}"]

# A condition, and the rows that the index proposes if they are more than pass.
LABEL_CONDITIONS: list[tuple[str, str | None]] = [
    ("true", None),
    ("labels @> '{1}'", None),
    ("labels @> '{2,5}'", None),
    ("labels @> '{5,2,5}'", None),
    ("labels @> '{7,9,11}'", None),
    ("labels @> '{}'", "true"),
    ("labels @> '{1,NULL}'", None),
    ("labels @> '{1,999}'", None),
    ("labels @> '{{1},{4}}'", None),
    ("'{2,5}' <@ labels", None),
    ("labels && '{4,12}'", None),
    ("labels && '{12,999,NULL}'", None),
    ("labels && '{}'", None),
    ("'{4,12}' && labels", None),
    ("labels = '{2}'", None),
    ("labels = '{1,3}'", "labels <@ '{1,3}' AND labels @> '{1,3}'"),
    ("'{3,1}' = labels", "labels <@ '{1,3}' AND labels @> '{1,3}'"),
    ("labels = '{3,3,1}'", "labels <@ '{1,3}' AND labels @> '{1,3}'"),
    ("labels = '{}'", "labels = '{}' OR labels = '{NULL}'"),
    ("labels = '{1,NULL}'", "labels = '{1}' OR labels = '{1,NULL}'"),
    ("labels <@ '{2,3,4}'", "labels <@ '{2,3,4}' OR labels = '{NULL}'"),
    ("'{2,3,999,NULL}' @> labels", "labels <@ '{2,3}' OR labels = '{NULL}'"),
    ("labels <@ '{}'", "labels = '{}' OR labels = '{NULL}'"),
    ("labels @> '{2,3}' AND labels <@ '{3,2}'", None),
    ("4 = ANY (labels)", None),
    ("4::bigint = ANY (labels)", None),
    ("cluster = 3", None),
    ("cluster IN (3, 4, NULL, 999)", None),
    ("cluster = 3 AND labels @> '{1}'", None),
    ("cluster = 3 OR labels @> '{9}'", None),
    ("labels @> '{1,2}' OR labels @> '{3,4}' OR labels = '{12}'", None),
    ("(labels && '{5,6}' OR cluster = 1) AND (labels @> '{1}' OR cluster IN (1, 2))", None),
    ("labels @> '{2}' AND id % 2 = 0", "labels @> '{2}'"),
    ("(labels @> '{5}' AND id % 2 = 0) OR cluster = 3", "labels @> '{5}' OR cluster = 3"),
    ("labels @> '{5}' OR id % 100 = 0", "true"),
    ("labels @> '{2}' AND NOT labels @> '{1}'", "labels @> '{2}'"),
    ("NOT (labels && '{1,2,3}' OR cluster = 3)", "true"),
    ("labels IS NULL", None),
    ("cluster IS NULL OR labels @> '{9}'", None),
    ("labels <> '{}'", "true"),
    ("labels > '{9}'", "true"),
    ("labels @> ARRAY[cluster]", "true"),
    ("1 = ALL (labels)", "true"),
    ("1 <> ANY (labels)", "true"),
    ("cluster <> ALL ('{1,2}')", "true"),
    ("cluster BETWEEN 3 AND 5", None),
    ("cluster > 16 AND labels @> '{2}'", None),
    ("cluster < 2 OR labels @> '{9}'", None),
    ("cluster NOT BETWEEN 1 AND 17 AND labels && '{3,4}'", None),
]

PARAMETERS: list[tuple[str, list[object]]] = [
    ("labels @> $1", ["{1}", "{7,9,11}", "{}", "{999}", "{NULL}", None]),
    ("labels && $1", ["{1,2}", "{12}", "{}", None]),
    ("labels = $1", ["{1}", "{3,1}", "{}", None]),
    ("labels <@ $1", ["{1,2}", "{}", None]),
    ("labels @> ARRAY[$1::int, 1]", [2, 999, None]),
    ("$1 = ANY (labels)", [1, 12, None]),
    ("cluster = ANY ($1)", ["{1,2}", "{}", None]),
    ("$1::int IS NULL OR cluster = $1", [3, None]),
    ("cluster BETWEEN $1 AND $1 + 4", [3, 19, 99, None]),
]

# A column's type, its value for n from 0 to 9, conditions that use postings, and others.
TYPES: list[tuple[str, str, list[str], list[str]]] = [
    ("smallint", "n", ["c = 3", "3::bigint = c", "c = 70000", "c IN (1, 2)", "c = 3.0"], []),
    ("bigint", "n - 5", ["c = -3", "c = (-3)::smallint", "c = ANY ('{-1,2}'::int[])"], []),
    ("real", "n * -0.5", ["c = 0", "c = -1.5::float8", "c = 'NaN'"], []),
    ("numeric", "n / 2.0", ["c = 1.5000", "c = 2"], []),
    ("boolean", "n = 3", ["c", "NOT c", "c = true", "c <> true", "c IN (true)"], ["c > false"]),
    ("boolean", "n = 3", ["c IS TRUE", "c IS FALSE"], ["c IS NOT TRUE", "(NOT c) IS NOT TRUE"]),
    ("text", "'t' || n", ["c = 't3'", "c = 't3'::name", "c = 't3' COLLATE \"C\""], ["c ~ '3'"]),
    ("text", "'t' || n", ["c IN ('t1', 't2')"], ["c = 'T3' COLLATE nocase"]),
    ("text", "repeat(md5(n::text), 100)", ["c = repeat(md5('3'), 100)"], []),
    ("text COLLATE nocase", "'t' || n", ["c = 'T3'", "c IN ('T1', 't2')"],
        ["c = 't3' COLLATE \"C\""]),
    ("varchar(9)", "'t' || n", ["c = 't3'", "c IN ('t1', 't2')"], ["c = 't3 '::char(3)"]),
    ("char(4)", "'t' || n", ["c = 't3'", "c = 't3      '"], ["c = 't3'::text"]),
    ("citext", "'t' || n", ["c = 'T3'"], ["c::text = 't3'"]),
    ("uuid", "md5(n::text)::uuid", ["c = md5('3')::uuid"], []),
    ("date", "date '2024-01-01' + n", ["c = '2024-01-04'", "c IS NULL"], []),
    ("interval", "n * interval '1 day'", ["c = '72 hours'"], ["c <> '7 days'"]),
    ("mood", "(enum_range(NULL::mood))[n % 3 + 1]", ["c = 'calm'", "c IN ('sad', 'glad')"], []),
    ("digit", "n", ["c = 3", "c = 3::digit", "c IN (1, 2)", "c = ANY ('{1}'::digit[])"], []),
    ("flag", "n = 3", ["c", "NOT c", "c IS TRUE"], []),
    ("pair", "(n, 'x')::pair", ["c = (3, 'x')::pair"], ["(c).a = 3"]),
    ("int4range", "int4range(n, n + 2)", ["c = '[3,4]'"], ["c @> 3", "c && '[1,2]'"]),
    ("jsonb", "jsonb_build_object('k', n)", ["c = '{\"k\": 3.0}'"], ["c <@ '{\"k\": 3}'"]),
    ("smallint[]", "ARRAY[n, n + 1]", ["c @> '{3}'", "c = '{3,4}'", "3 = ANY (c)"], []),
    ("bigint[]", "ARRAY[n, -n]", ["c && '{3,4}'", "c <@ '{3,-3}'", "-3 = ANY (c)"], []),
    ("text[]", "ARRAY['t' || n]", ["c @> '{t3}'", "'t3' = ANY (c)"],
        ["c @> '{T3}' COLLATE nocase"]),
    ("text[] COLLATE nocase", "ARRAY['t' || n]", ["c @> '{T3}'", "c = '{T3}'"], []),
    (
        "varchar(9)[]",
        "ARRAY['t' || n]",
        ["c @> ARRAY['t3']::varchar(9)[]", "'t3' = ANY (c)", "c::text[] && '{t3}'"],
        ["c::bpchar[] @> '{\"t3 \"}'", "c::varchar(1)[] @> '{t}'", "c::citext[] @> '{T3}'"],
    ),
    ("citext[]", "ARRAY['t' || n]", ["c @> '{T3}'", "'T3' = ANY (c)"], ["c::text[] @> '{t3}'"]),
    ("uuid[]", "ARRAY[md5(n::text)::uuid]", ["c @> ARRAY[md5('3')::uuid]"], []),
    ("mood[]", "ARRAY[(enum_range(NULL::mood))[n % 3 + 1]]", ["c @> '{calm}'"], []),
    ("digit[]", "ARRAY[n]", ["c @> '{3}'", "3 = ANY (c)", "c::int[] @> '{3}'"], []),
    ("digits", "ARRAY[n]", ["c @> '{3}'", "c = '{3}'", "3 = ANY (c)"], []),
]  # fmt: skip


def add_odd_labels(conn: Connection, first: int) -> None:
    for n, labels in enumerate(ODD_LABELS, first):
        conn.execute("INSERT INTO items VALUES (%s, NULL, %s, %s)", [n, labels, point(n)])


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    """Each kind of row is in a segment with term lists, in a small one, and in the tail."""
    with database(shared_cluster, "filters") as conn:
        create(conn, 11_000)
        add_odd_labels(conn, 100_000)
        conn.execute(
            "CREATE INDEX ON items USING fannroute (v, labels, cluster) WITH (engines = 'all')"
        )
        add_odd_labels(conn, 100_100)
        load(conn, 2000, first=11_001)
        add_odd_labels(conn, 100_200)
        assert value(conn, "SELECT segments > 1 AND tail_rows > 0 FROM fannroute.index_stats")
        conn.execute("SET enable_sort = off")  # for the conditions that almost nothing passes
        yield conn


def matching_rows(conn: Connection, search: Search) -> int:
    (scan,) = scans(conn, search.sql)
    return int(scan["Matching Rows"])


def count(conn: Connection, where: str, table: str = "items") -> int:
    return int(value(conn, f"SELECT count(*) FROM {table} WHERE {where}"))


@pytest.mark.parametrize(("where", "proposed"), LABEL_CONDITIONS)
def test_label_condition(db: Connection, where: str, proposed: str | None) -> None:
    assert matching_rows(db, Search(where)) == count(db, proposed or where)
    check_exact(db, Search(where))
    for route in ROUTES:
        with settings(db, {"fannroute.engine": route}):
            check(db, Search(where))
    # The odd rows are rarely among the nearest.
    assert check(db, Search(f"({where}) AND id >= 100000 - 50", limit="ALL")) == 1


@pytest.mark.parametrize("mode", ["force_custom_plan", "force_generic_plan"])
@pytest.mark.parametrize(("where", "values"), PARAMETERS)
def test_parameters(db: Connection, mode: str, where: str, values: list[object]) -> None:
    for route in ROUTES:
        with settings(db, {"plan_cache_mode": mode, "fannroute.engine": route}):
            for n, bound in enumerate(values):
                # A custom plan needs no scan to see that NULL matches nothing.
                if bound is not None or mode == "force_generic_plan":
                    check(db, Search(where, "$3", "$2", params=[bound, point(-n), 3 + 10 * n]))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("one_in", [2, 100, 10_000])
def test_condition_that_the_index_cannot_see(db: Connection, route: str, one_in: int) -> None:
    with settings(db, {"fannroute.engine": route}):
        for where in (f"id % {one_in} = 1", f"labels && '{{1,2}}' AND id % {one_in} = 1"):
            assert check(db, Search(where, limit=20)) >= 0.8
            check_exact(db, Search(where))


def test_volatile_condition_sees_each_row_once(db: Connection) -> None:
    db.execute("CREATE TEMP SEQUENCE calls")
    (scan,) = scans(db, Search("labels @> '{2}' AND nextval('calls') < 0").sql)
    assert scan["Searches"] > 1
    assert value(db, "SELECT currval('calls')") == count(db, "labels @> '{2}'")


def test_large_conditions(db: Connection) -> None:
    nested = "cluster = 0"
    for depth in range(200):
        nested = f"labels @> '{{{depth % 12}}}' {'AND' if depth % 2 == 0 else 'OR'} ({nested})"
    for where in (
        nested,
        " OR ".join(f"labels @> '{{3,{n}}}'" for n in range(5, 500)),
        "labels && ARRAY(SELECT generate_series(10, 5000))",
        "labels <@ ARRAY(SELECT generate_series(2, 1000)) AND labels && '{2}'",
        "labels @> ARRAY(SELECT generate_series(1, 200000))",
    ):
        check(db, Search(where))


@pytest.fixture(scope="module")
def typed(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "filter_types") as conn:
        create(conn, 400)
        conn.execute("""
            CREATE EXTENSION citext;
            CREATE COLLATION nocase
                (provider = icu, locale = 'und-u-ks-level2', deterministic = off);
            CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
            CREATE TYPE pair AS (a int, b text);
            CREATE DOMAIN digit AS int CHECK (VALUE < 10);
            CREATE DOMAIN digits AS int[];
            CREATE DOMAIN flag AS boolean;
            SET enable_sort = off""")
        yield conn


@pytest.mark.parametrize(("type", "make", "seen", "unseen"), TYPES, ids=[t[0] for t in TYPES])
def test_column_type(
    typed: Connection, type: str, make: str, seen: list[str], unseen: list[str]
) -> None:
    fill = f"""INSERT INTO t SELECT id, v, CASE WHEN id % 7 > 0 THEN {make} END
               FROM items, mod(id, 10) AS n"""
    with typed.transaction(force_rollback=True):
        typed.execute(f"CREATE TABLE t (id int, v vector(16), c {type})")
        typed.execute(f"{fill} WHERE id <= 350")
        typed.execute("CREATE INDEX ON t USING fannroute (v, c)")
        typed.execute(f"{fill} WHERE id > 350")
        for where in seen + unseen:
            assert check(typed, Search(where, "ALL", table="t")) == 1
            proposed = count(typed, where if where in seen else "true", "t")
            assert matching_rows(typed, Search(where, table="t")) == proposed, where


def test_tests_of_parameters_guard_what_follows(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("""
        CREATE INDEX ON items USING fannroute (v, cluster);
        SET plan_cache_mode = force_generic_plan;
        SET enable_sort = off""")

    def proposed(where: str, argument: str) -> int:
        conn.execute(f"DEALLOCATE ALL; PREPARE q (text, int) AS {Search(where).sql}")
        return int(scans(conn, f"EXECUTE q ({argument})")[0]["Matching Rows"])

    assert proposed("$2 IS NULL OR cluster = $2", "'', 3") == 50
    assert proposed("$2 IS NULL OR cluster = $2", "'', NULL") == 1000
    # Evaluating the values ahead of the rows would raise errors here.
    assert proposed("$1 = '' OR cluster = $1::int", "'', 0") == 1000
    assert proposed("($2 <> 0 AND cluster = 6 / $2) OR cluster = 3", "'', 0") == 50


def test_skewed_tenants_and_their_policy(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("""
        CREATE TABLE t AS
            SELECT n AS id, v,
                   md5((CASE WHEN n <= 10000 THEN n ELSE 20000 / (n - 10000) END)::text)::uuid
                       AS tenant
            FROM generate_series(1, 20000) AS n JOIN items ON id = n % 1000 + 1;
        CREATE INDEX ON t USING fannroute (v, tenant);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON t USING (tenant = md5(current_setting('app.tenant'))::uuid);
        ANALYZE t""")
    for tenant in (2, 3, 40, 9999, 99_999):
        where = f"tenant = md5('{tenant}')::uuid"
        assert matching_rows(conn, Search(where, table="t")) == count(conn, where, "t")
        with conn.transaction(force_rollback=True):
            conn.execute(f"SET ROLE pg_read_all_data; SET app.tenant = {tenant}")
            assert check(conn, Search(table="t")) >= 0.8
            assert scans(conn, Search(table="t").sql)[0].get("Rows Removed by Filter", 0) == 0


def test_most_filter_columns(conn: Connection) -> None:
    create(conn, 1000)
    columns = [f"(id % {n})" for n in range(2, 33)]
    conn.execute(f"CREATE INDEX ON items USING fannroute (v, {', '.join(columns)})")
    conn.execute("SET enable_sort = off")
    for where in (" AND ".join(f"{c} = 1" for c in columns), f"{columns[-1]} = 1"):
        check_exact(conn, Search(where))
        assert matching_rows(conn, Search(where)) == count(conn, where)


def test_intarray_operators_use_postings(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("CREATE EXTENSION intarray; SET enable_sort = off")
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    for where in ("labels @> '{1,2}'", "labels && '{5,6}'", "labels <@ '{1,2}'", "'{3}' <@ labels"):
        assert check(conn, Search(where, "ALL")) == 1
        assert matching_rows(conn, Search(where)) == count(conn, where)
    check_exact(conn, Search("labels @@ '1&!2'"))


def test_lookalike_operator_is_not_trusted(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("""
        CREATE INDEX ON items USING fannroute (v, labels);
        CREATE FUNCTION lacks(int[], int[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE
            AS 'BEGIN RETURN NOT $1 OPERATOR(pg_catalog.@>) $2; END';
        CREATE OPERATOR @> (function = lacks, leftarg = int[], rightarg = int[])""")
    check_exact(conn, Search("labels @> '{1}'::int[]"))
