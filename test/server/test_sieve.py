"""sieve fits its graphs to the filters that are supplied, queried or frequent.

A filter with a graph is told by the work of a search: it neither falls back nor scores as
many codes as it has matches, and it scores fewer than it did without.
"""

from collections.abc import Callable

import psycopg
import pytest

from cluster import Cluster, Connection
from vectors import Search, check, create, load, point, routed, scans, settings, value

ROWS = 5000
FORCED = {"fannroute.engine": "sieve", "fannroute.effort": 16}
# Room for one graph of a tenth of the rows, so that the filters compete.
OPTIONS = "sieve_budget = 12, sieve_build_width = 24"

PAIR = "labels @> '{1,2}'"
EITHER = "labels && '{9,10}'"
NESTED = "labels @> '{1}' AND cluster IN (0, 1, 2, 3)"
FILES = "SELECT array_agg(DISTINCT calibration) FROM fannroute.benchmark"
COMPACT = "SELECT fannroute.compact('i')"

Invalid = psycopg.errors.InvalidParameterValue


def index(conn: Connection, workload: str | None = None, options: str = OPTIONS) -> None:
    if workload is not None:
        options += f", sieve_workload = $w${workload}$w$"
    conn.execute(f"CREATE INDEX i ON items USING fann_sieve (v, labels, cluster) WITH ({options})")


def has_graph(conn: Connection, where: str) -> bool:
    """These searches are recorded too."""
    with settings(conn, FORCED):
        (scan,) = scans(conn, Search(where, query=f"'{point(-1, cluster=1)}'").sql)
    return not scan["Fell Back"] and scan["8-bit Codes Scored"] < scan["Matching Rows"] / 2


def ask(conn: Connection, where: str, times: int = 20) -> None:
    for _ in range(times):
        routed(conn, Search(where).sql)


def test_without_a_workload_frequent_labels_get_graphs(conn: Connection) -> None:
    create(conn, ROWS)
    index(conn, options="sieve_build_width = 24")
    assert has_graph(conn, "labels @> '{4}'")
    assert not has_graph(conn, EITHER)


@pytest.mark.parametrize(
    ("workload", "where"),
    [
        ("$2 @> '{2,1}'", PAIR),
        ("$2 @> '{9}' OR $2 && '{10}', $3 = -1", EITHER),
        ("$3 IN (0, 1, '2', 3) AND $2 @> '{1}'", NESTED),
        ("$2 @> '{1}' AND $2 <@ '{1}'", "labels = '{1}'"),
    ],
)
def test_supplied_filter_gets_a_graph(conn: Connection, workload: str, where: str) -> None:
    create(conn, ROWS)
    index(conn, workload, OPTIONS.replace("12", "15"))
    assert has_graph(conn, where)
    with settings(conn, FORCED):
        assert check(conn, Search(where)) >= 0.7
    conn.execute("SELECT fannroute.verify('i')")


def test_calibration_tries_a_supplied_filter(conn: Connection) -> None:
    """Every AND that is drawn in its band is scanned, which says nothing of its graph."""
    create(conn, ROWS)
    index(conn, "$3 IN (0, 1, 2, 3) AND $2 @> '{1}'")
    fell_back = """SELECT min(fell_back) FROM fannroute.benchmark
                   WHERE engine = 'sieve' AND predicate = 'and'"""
    assert value(conn, fell_back) <= 0.6


def test_compact_follows_the_option(conn: Connection) -> None:
    create(conn, ROWS)
    index(conn, "$2 @> '{1,2}'")
    conn.execute("ALTER INDEX i SET (sieve_workload = $$ $2 && '{9,10}' $$)")
    conn.execute(COMPACT)
    assert has_graph(conn, EITHER)
    assert not has_graph(conn, PAIR)


def test_supplied_filters_survive_a_rename_and_a_dump(cluster: Cluster) -> None:
    dump = cluster.directory / "dump"
    with cluster.connect() as conn:
        create(conn, ROWS)
        index(conn, "$2 && '{9,10}'")
        conn.execute("ALTER TABLE items RENAME labels TO tags")
        conn.execute("CREATE DATABASE restored")
    cluster.run("pg_dump", "--file", dump, "postgres")
    cluster.run("psql", "-X", "--set=ON_ERROR_STOP=1", "--file", dump, "restored")
    with cluster.connect("restored") as conn:
        assert has_graph(conn, "tags && '{9,10}'")


def test_mistakes_in_the_option(conn: Connection) -> None:
    create(conn, 100)
    for workload in (
        "labels @> '{1}'",
        "$3 = 1 + 1",
        "$3 = abs(1)",
        "$3 IN (SELECT 1)",
        "$3 NOT IN (1)",
        "$3 = NULL",
        "NOT $3 = 1",
        "$3 = 1 FROM items",
        "$3 = 1 shop",
    ):
        with pytest.raises(Invalid, match="invalid value for option"):
            index(conn, workload)
    for workload in ("$3 = 1; SELECT 1", "$3 = '"):
        with pytest.raises(psycopg.errors.SyntaxError, match='option "sieve_workload"'):
            index(conn, workload)
    for workload, detail in (
        ("$1 = 1", "not a filter column"),
        ("$4 = 1", "not a filter column"),
        ("$3 @> '{1}'", "not an array"),
        ("$3 = 'one'", "invalid input syntax for type integer"),
        ("$2 = 1", "malformed array literal"),
        ("$2 <@ '{1,2}'", "an AND of ORs"),
        (f"$3 IN {tuple(range(31))}", "1 to 30 labels"),
    ):
        with pytest.raises(Invalid, match=f"(?s)filter 2 of option.*{detail}"):
            index(conn, f"$3 = 1, {workload}")


def test_a_mistake_is_found_before_any_row_is_read(conn: Connection) -> None:
    create(conn, 100)
    with pytest.raises(Invalid):
        conn.execute(
            "CREATE INDEX ON items USING fann_sieve (v, (1 / (id - id)))"
            " WITH (sieve_workload = '$9 = 1')"
        )


def test_a_mistake_that_alter_index_lets_through_does_not_stop_vacuum(conn: Connection) -> None:
    create(conn, 100)
    index(conn)
    conn.execute("ALTER INDEX i SET (sieve_workload = '$9 = 1')")
    with pytest.raises(Invalid):
        conn.execute(COMPACT)
    warnings: list[str | None] = []
    conn.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    conn.execute("VACUUM items")
    assert warnings == ['filter 1 of option "sieve_workload" does not suit index "i"']


def test_labels_in_the_option_stay_text(conn: Connection) -> None:
    label = "'it''s, $3 = 1; \\ --'"
    create(conn, ROWS)
    conn.execute("ALTER TABLE items ADD shop text")
    conn.execute(f"UPDATE items SET shop = CASE WHEN id % 9 = 0 THEN {label} ELSE id % 9 || '' END")
    conn.execute(
        "CREATE INDEX i ON items USING fann_sieve (v, shop)"
        f" WITH ({OPTIONS}, sieve_workload = $$ $2 = {label} $$)"
    )
    assert has_graph(conn, f"shop = {label}")
    assert not has_graph(conn, "shop = '1'")


def test_compact_refits_to_the_queries_of_all_sessions(connect: Callable[..., Connection]) -> None:
    conn = connect()
    create(conn, ROWS)
    index(conn)
    assert not has_graph(conn, EITHER)
    with connect() as other:
        ask(other, EITHER)
    conn.execute(COMPACT)
    assert has_graph(conn, EITHER)

    # More of the same is no reason to rewrite, and neither are plans that never run.
    files = value(conn, FILES)
    for _ in range(100):
        scans(conn, Search(PAIR).sql, "COSTS OFF")
    conn.execute(COMPACT)
    assert value(conn, FILES) == files

    ask(conn, PAIR, 100)
    conn.execute(COMPACT)
    assert has_graph(conn, PAIR)
    assert not has_graph(conn, EITHER)


def test_frequent_filter_outlasts_a_flood_of_others(conn: Connection) -> None:
    create(conn, ROWS)
    index(conn)
    nearest = f"ORDER BY v <-> '{point(1)}' LIMIT 1"
    conn.execute(
        f"""SELECT count(*) FROM generate_series(100, 10000) AS n,
            LATERAL (SELECT id FROM items WHERE labels && CASE WHEN n % 10 = 0
                     THEN '{{9,10}}' ELSE ARRAY[1, n] END {nearest}) AS nearest"""
    )
    conn.execute(COMPACT)
    assert has_graph(conn, EITHER)


def test_history_outlasts_a_restart_and_merges(cluster: Cluster) -> None:
    with cluster.connect() as conn:
        create(conn, ROWS)
        index(conn)
        ask(conn, EITHER)
        conn.execute(COMPACT)
    cluster.restart()
    with cluster.connect() as conn:
        load(conn, ROWS // 2, first=ROWS + 1)
        conn.execute("VACUUM items")
        assert value(conn, "SELECT segments FROM fannroute.index_stats") == 1
        conn.execute("DELETE FROM items WHERE id <= 10")
        conn.execute("VACUUM (INDEX_CLEANUP on) items")
        conn.execute(COMPACT)
        assert has_graph(conn, EITHER)


def test_nothing_is_recorded_without_sieve_or_on_a_standby(
    cluster: Cluster, standby: Cluster
) -> None:
    with cluster.connect() as conn:
        create(conn, ROWS)
        conn.execute(f"CREATE INDEX i ON items USING fannroute (v, labels) WITH ({OPTIONS})")
        conn.execute("ALTER INDEX i SET (engines = 'ivf')")
        conn.execute(COMPACT)
        ask(conn, EITHER)
        conn.execute("ALTER INDEX i SET (engines = 'sieve')")
        conn.execute(COMPACT)
    standby.catch_up(cluster)
    with standby.connect() as conn:
        ask(conn, EITHER)
    standby.promote()
    with standby.connect() as conn:
        conn.execute(COMPACT)
        assert not has_graph(conn, EITHER)
