"""Which plan and which index a query gets, beside pgvector's indexes and our own."""

from collections.abc import Callable

import psycopg
import pytest

from cluster import Connection
from vectors import (
    ENGINES,
    OPERATORS,
    Search,
    check,
    check_exact,
    create,
    point,
    routed,
    scanning,
    scans,
    settings,
)

QUERY = f"'{point(-1)}'"


def index_used(conn: Connection, search: Search) -> str:
    check(conn, search)
    (scan,) = scans(conn, search.sql)
    return str(scan["Index Name"])


@pytest.mark.parametrize("rival", ["hnsw", "ivfflat"])
def test_our_path_wins(conn: Connection, rival: str) -> None:
    create(conn, 4000)
    conn.execute(f"""CREATE INDEX rival ON items USING {rival} (v vector_l2_ops);
                     CREATE INDEX ON items USING gin (labels);
                     CREATE INDEX ON items (cluster);
                     CREATE INDEX ON items USING fannroute (v, labels, cluster)""")
    conn.execute("VACUUM ANALYZE items")
    for where in (
        "labels @> '{1}'",
        "labels @> '{9,10}'",
        "labels && '{11,12}'",
        "labels = '{2,3}'",
        "cluster = 3",
        "cluster = 3 AND labels @> '{2}'",
        "labels @> '{1}' AND id > 400",
    ):
        for k in (1, 10, 100):
            check(conn, Search(where, k))
    with settings(conn, {"plan_cache_mode": "force_generic_plan"}):
        check(conn, Search("labels @> $1", "$3", "$2", params=["{9}", point(-1), 50]))

    with settings(conn, {"fannroute.enable": "off"}):
        assert "using rival" in str(conn.execute(f"EXPLAIN {Search().sql}").fetchall())


def test_cheaper_exact_plan_wins(conn: Connection) -> None:
    create(conn, 4000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    assert scans(conn, Search("id BETWEEN 5 AND 25").sql) == []
    assert scans(conn, Search("id BETWEEN 5 AND 3900").sql) != []


def test_unrelated_plans_are_unchanged(conn: Connection, connect: Callable[[], Connection]) -> None:
    create(conn, 2000)
    conn.execute("""CREATE INDEX ON items USING hnsw (v vector_cosine_ops);
                    CREATE INDEX ON items USING gin (labels)""")
    conn.execute("VACUUM ANALYZE items")
    queries = [
        Search("labels @> '{1}'", operator="<=>").sql,
        Search(operator="<#>").sql,
        "SELECT * FROM items WHERE labels @> '{9,10}' ORDER BY id",
        "SELECT cluster, count(*) FROM items GROUP BY 1 ORDER BY 1 LIMIT 3",
        "SELECT max(a.id) FROM items a JOIN items b ON a.id = b.cluster",
        f"SELECT id FROM items ORDER BY v <-> {QUERY} DESC LIMIT 3",
    ]

    def plans() -> list[object]:
        fresh = connect()
        return [fresh.execute(f"EXPLAIN {query}").fetchall() for query in queries]

    before = plans()
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    assert plans() == before


def test_first_query_of_a_session_is_routed(
    conn: Connection, connect: Callable[..., Connection]
) -> None:
    create(conn, 1000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    assert scans(connect(), Search().sql)
    assert not scans(connect(options="-c fannroute.enable=off"), Search().sql)
    (scan,) = scans(connect(options="-c fannroute.recall_target=1"), Search().sql)
    assert scan["Engine"] == "prefilter"


def test_settings_reach_cached_plans(conn: Connection) -> None:
    create(conn, 2000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels) WITH (engines = 'all')")
    conn.execute(f"PREPARE q AS {Search().sql}")
    for engine in ENGINES:
        with settings(conn, {"fannroute.engine": engine, "fannroute.effort": 77}):
            (scan,) = scans(conn, "EXECUTE q")
            assert (scan["Engine"], scan["Effort"]) == (engine, 0 if engine == "prefilter" else 77)
    for enabled in (False, True):
        conn.execute(f"SET fannroute.enable = {enabled}")
        with scanning(conn, expected=enabled):
            conn.execute("EXECUTE q")


@pytest.mark.parametrize("effort", [1, 1_000_000])
def test_any_effort_gives_a_full_answer(conn: Connection, effort: int) -> None:
    create(conn, 2000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels) WITH (engines = 'all')")
    for engine in ENGINES:
        with settings(conn, {"fannroute.engine": engine, "fannroute.effort": effort}):
            for where in ("true", "labels @> '{9}'"):
                assert check(conn, Search(where, 50)) >= (0.98 if effort > 1 else 0)


def test_each_engine_has_an_access_method(conn: Connection) -> None:
    create(conn, 2000)
    for engine in ENGINES:
        conn.execute(f"CREATE INDEX by_{engine} ON items USING fann_{engine} (v, labels)")
    search = Search("labels @> '{1}'")
    assert check(conn, search) >= 0.8
    for engine in ENGINES:
        with settings(conn, {"fannroute.engine": engine}):
            assert scans(conn, search.sql)[0]["Engine"] == engine
            assert engine == "prefilter" or index_used(conn, search) == f"by_{engine}"

    settable = "SELECT unnest(enumvals) FROM pg_settings WHERE name = 'fannroute.engine'"
    assert {name for (name,) in conn.execute(settable)} == {"auto", *ENGINES}


def test_index_that_suits_the_query_is_used(conn: Connection) -> None:
    create(conn, 2000)
    conn.execute("ALTER TABLE items ADD other vector(16); UPDATE items SET other = v + v")
    conn.execute("""CREATE INDEX by_labels ON items USING fannroute (v, labels);
                    CREATE INDEX by_cluster ON items USING fannroute (v, cluster);
                    CREATE INDEX by_both ON items USING fannroute (v, cluster, labels)
                        WHERE id > 99;
                    CREATE INDEX by_other ON items USING fannroute (other);
                    CREATE INDEX by_ip ON items USING fannroute (v vector_ip_ops);
                    CREATE INDEX by_cosine ON items USING fannroute (v vector_cosine_ops);
                    ANALYZE items""")
    assert index_used(conn, Search("labels @> '{2}'")) == "by_labels"
    assert index_used(conn, Search("cluster = 3")) == "by_cluster"
    assert index_used(conn, Search("cluster = 3 AND labels @> '{1}' AND id > 200")) == "by_both"
    assert index_used(conn, Search(column="other")) == "by_other"
    for metric in ("ip", "cosine"):
        assert index_used(conn, Search(operator=OPERATORS[metric])) == f"by_{metric}"


def test_partial_and_expression_indexes(conn: Connection) -> None:
    create(conn, 2000)
    conn.execute("""
        ALTER TABLE items ALTER v TYPE vector;
        UPDATE items SET v = '[1,2,3]' WHERE cluster = 0;
        CREATE INDEX ON items USING fannroute ((v::vector(16)), (id % 7), (labels[1:1]))
            WHERE cluster > 0""")
    column = "(v::vector(16))"
    for where in ("id % 7 = 3", "labels[1:1] && '{2,3}'", f"{column} <-> {QUERY} < 5"):
        search = Search(f"cluster > 0 AND {where}", column=column)
        check_exact(conn, search)
        (scan,) = scans(conn, search.sql)
        assert "<->" in where or scan["Rows Removed by Filter"] == 0
    assert scans(conn, Search(column=column).sql, "COSTS") == []
    assert scans(conn, Search("cluster > 0").sql) == []


def test_forcing_a_missing_engine_is_an_error(conn: Connection) -> None:
    create(conn, 500)
    conn.execute("CREATE INDEX ON items USING fann_ivf (v)")
    conn.execute("SET fannroute.engine = postfilter")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match='engine "postfilter"'):
        routed(conn, Search().sql)


def test_parallel_plans_keep_our_scan_in_the_leader(conn: Connection) -> None:
    create(conn, 2000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    free = {"parallel_setup_cost": 0, "parallel_tuple_cost": 0, "min_parallel_table_scan_size": 0}
    with settings(conn, {**free, "debug_parallel_query": "on"}):
        check_exact(conn, Search("labels @> '{1}'"))
