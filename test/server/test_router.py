"""The learned router, its training, and the rule."""

import math
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import Cluster, Connection, wait_until
from vectors import (
    CLUSTERS,
    ENGINES,
    Search,
    check,
    create,
    database,
    point,
    scans,
    settings,
    value,
)

DIMS = 32
SEARCH = Search("labels @> '{1}'", query=f"'{point(-1, DIMS)}'")
TRAINED = "SELECT array_agg(engine ORDER BY engine) FROM fannroute.models WHERE index_name NOTNULL"


@pytest.fixture(scope="module")
def built(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "router") as conn:
        create(conn, 12_000, dims=DIMS)
        conn.execute("""CREATE INDEX i ON items USING fannroute (v, labels, cluster)
                        WITH (engines = 'ivf,caps')""")
        conn.execute("CREATE TABLE queries (query text)")
        with conn.cursor().copy("COPY queries FROM STDIN") as copy:
            for n in range(1, 301):
                where = f"labels && '{{{1 + n % 3}}}'"
                copy.write_row([Search(where, query=f"'{point(-n, DIMS)}'").sql])
        yield conn


@pytest.fixture
def db(built: Connection) -> Iterator[Connection]:
    with built.transaction(force_rollback=True):
        yield built


def route(conn: Connection, search: Search = SEARCH, options: str = "ANALYZE") -> dict[str, object]:
    (scan,) = scans(conn, search.sql, options)
    return scan


def set_model(conn: Connection, engine: str, weights: str) -> None:
    """`weights` is an expression of `n`, which counts down from the output's bias at 0."""
    conn.execute(f"""
        INSERT INTO fannroute.trained_models
        SELECT 'i'::regclass, engine, version, now(),
            ARRAY(SELECT ({weights})::real FROM generate_series(cardinality(weights) - 1, 0, -1) n)
        FROM fannroute.shipped_models() WHERE engine = '{engine}'""")


def test_every_approximate_engine_ships_a_network(db: Connection) -> None:
    shipped = value(db, "SELECT array_agg(engine) FROM fannroute.models WHERE index_name IS NULL")
    assert sorted(shipped) == sorted(set(ENGINES) - {"prefilter"})


def test_effort_follows_the_query_and_the_target(db: Connection) -> None:
    db.execute("SET LOCAL fannroute.engine = ivf")
    searches = [Search(query=f"'{point(-n, DIMS)}'") for n in range(1, 41)]
    efforts = {}
    for target in (0.5, 0.99):
        with settings(db, {"fannroute.recall_target": target}):
            routes = [scans(db, search.sql)[0] for search in searches]
        assert all(each["Expected Recall"] >= target for each in routes)
        assert len({each["Expected Recall"] for each in routes}) > 1
        efforts[target] = statistics.mean(each["Effort"] for each in routes)
    assert efforts[0.5] < efforts[0.99]


def test_plain_explain_gives_the_route_that_runs(db: Connection) -> None:
    planned, run = route(db, options="VERBOSE"), route(db, options="ANALYZE, VERBOSE")
    for field in ("Engine", "Effort", "Expected Recall", "Features"):
        assert planned[field] == run[field]


def test_features_tell_far_matches_from_near(db: Connection) -> None:
    def features(cluster: int) -> dict[str, float]:
        search = Search(f"cluster = {cluster}", query=f"'{point(-1, DIMS, cluster=3)}'")
        with settings(db, {"fannroute.engine": "ivf"}):
            return dict(scans(db, search.sql, "VERBOSE")[0]["Features"])

    near, far = features(3), features(11)
    assert near["Selectivity"] == far["Selectivity"] == 1 / CLUSTERS
    assert near["Remoteness"] < 1.5 < far["Remoteness"]
    assert near["Affinity"] == pytest.approx(CLUSTERS, rel=0.1)
    lid = value(db, "SELECT lid_mean FROM fannroute.index_stats")
    assert near["LID Mean"] == pytest.approx(lid, abs=0.06)


def test_a_network_can_turn_an_engine_down(db: Connection) -> None:
    db.execute("UPDATE fannroute.benchmark SET qps = 1e9 WHERE engine = 'caps'")
    db.execute("DELETE FROM fannroute.benchmark WHERE engine = 'caps' AND recall > 0.99")
    db.execute("SET LOCAL fannroute.recall_target = 0.7")
    assert route(db)["Engine"] == "caps"
    set_model(db, "caps", "CASE n WHEN 0 THEN -20 ELSE 0 END")
    (scan,) = scans(db, SEARCH.sql, "VERBOSE")
    verdicts = {each["Engine"]: each["Verdict"] for each in scan["Candidates"]}
    assert verdicts["caps"] == "recall below the target"

    db.execute("UPDATE fannroute.benchmark SET recall = 0.75 WHERE engine = 'caps'")
    assert (route(db)["Engine"], route(db)["Expected Recall"]) == ("caps", 0.75)


@pytest.mark.parametrize("weights", ["'NaN'", "'Infinity'", "3e38", "-3e38", "n", "NULL"])
def test_nonsense_in_a_model_is_harmless(db: Connection, weights: str) -> None:
    set_model(db, "ivf", weights)
    check(db, SEARCH)
    db.execute("UPDATE fannroute.trained_models SET weights = weights[:5]")
    assert check(db, SEARCH) >= 0.7


@pytest.mark.parametrize("queries", [None, "queries"])
def test_training_replaces_a_worse_model_only(db: Connection, queries: str | None) -> None:
    train = "SELECT old_error, new_error, kept FROM fannroute.train('i', %s::regclass, 'ivf')"
    set_model(db, "ivf", "CASE n WHEN 0 THEN -3 ELSE 0 END")
    set_model(db, "caps", "0")
    old, new, kept = db.execute(train, [queries]).fetchall()[0]
    assert kept
    assert new < min(old / 2, 0.1)
    caps = "SELECT 0 = ALL (weights) FROM fannroute.trained_models WHERE engine = 'caps'"
    assert value(db, caps)

    # The same lessons give the same network, which is no better than itself.
    assert db.execute(train, [queries]).fetchall() == [(new, new, False)]
    assert check(db, SEARCH) >= 0.7


def test_models_reach_other_sessions_and_can_be_dropped(
    built: Connection, shared_cluster: Cluster
) -> None:
    with shared_cluster.connect("router") as other:
        other.execute("SET fannroute.engine = ivf")
        shipped = route(other)["Expected Recall"]
        set_model(built, "ivf", "CASE n WHEN 0 THEN -20 ELSE 0 END")
        assert route(other)["Expected Recall"] == 0
        built.execute("REINDEX INDEX i")
        assert value(other, TRAINED) == ["ivf"]
        built.execute("SELECT fannroute.untrain('i')")
        assert value(other, TRAINED) is None
        assert route(other)["Expected Recall"] == pytest.approx(shipped, abs=0.04)


def test_models_of_dropped_indexes_go(db: Connection) -> None:
    set_model(db, "ivf", "0")
    db.execute("DROP INDEX i")
    assert value(db, TRAINED) is None
    db.execute("CREATE INDEX j ON items USING fann_prefilter (v); SELECT fannroute.untrain('j')")
    assert value(db, "SELECT count(*) FROM fannroute.trained_models") == 0


def test_writers_of_models_take_turns(built: Connection, shared_cluster: Cluster) -> None:
    untrain = "SELECT fannroute.untrain('i')"
    set_model(built, "ivf", "0")
    with shared_cluster.connect("router") as other, ThreadPoolExecutor(1) as pool:
        blocked = f"SELECT pg_blocking_pids({other.info.backend_pid}) <> '{{}}'"
        with built.transaction():
            built.execute(untrain)
            second = pool.submit(other.execute, untrain)
            wait_until(lambda: value(built, blocked), "the second session to wait")
        second.result()
    assert value(built, TRAINED) is None


def test_nobody_waits_for_models_of_dropped_indexes(connect: Callable[[], Connection]) -> None:
    first, second = connect(), connect()
    for name in "ab":
        first.execute(f"""CREATE TABLE {name} (v vector(2));
                          CREATE INDEX {name}_v ON {name} USING fannroute (v)""")
    first.execute("INSERT INTO fannroute.trained_models VALUES (0, 'ivf', 0, now(), '{}')")
    with first.transaction():
        first.execute("SELECT fannroute.untrain('a_v')")
        second.execute("SET lock_timeout = '10s'; SELECT fannroute.untrain('b_v')")
    assert value(second, "SELECT count(*) FROM fannroute.trained_models") == 0


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM items a, LATERAL (SELECT id FROM items ORDER BY v <-> a.v LIMIT 5) b",
        "SELECT (SELECT id FROM items ORDER BY v <-> (SELECT a.v) LIMIT 1) FROM items a",
        f"""SELECT (SELECT id FROM items WHERE labels @> a.labels
            ORDER BY v <-> {SEARCH.query} LIMIT 1) FROM items a""",
        "SELECT b.id FROM items a, items b WHERE a.id = 5 ORDER BY b.v <-> a.v LIMIT 10",
    ],
    ids=["lateral", "through a subquery", "filter", "join"],
)
def test_training_refuses_values_from_other_rows(db: Connection, query: str) -> None:
    db.execute("INSERT INTO queries VALUES (%s)", [query])
    with pytest.raises(psycopg.Error, match="values from other rows"), db.transaction():
        db.execute("SELECT fannroute.train('i', 'queries')")


def test_training_takes_values_from_subqueries(db: Connection) -> None:
    db.execute("""TRUNCATE queries;
        INSERT INTO queries SELECT format('WITH q AS MATERIALIZED (SELECT v FROM items
            WHERE ctid = %L) SELECT id FROM items ORDER BY v <-> (SELECT v FROM q) LIMIT 10', ctid)
        FROM items LIMIT 100""")
    assert value(db, "SELECT queries_used FROM fannroute.train('i', 'queries', 'ivf')") == 100


def test_lessons_have_the_recall_that_queries_get(db: Connection) -> None:
    lessons = "FROM fannroute.lessons('i', 'queries', 'ivf') WHERE effort = 2"
    searches = [
        Search(f"labels && '{{{1 + n % 3}}}'", query=f"'{point(-n, DIMS)}'") for n in range(1, 61)
    ]
    with settings(db, {"fannroute.engine": "ivf", "fannroute.effort": 2}):
        measured = statistics.mean(check(db, search) for search in searches)
    assert measured < 0.95
    assert value(db, f"SELECT avg(recall) {lessons} AND query < 60") == pytest.approx(
        measured, abs=0.02
    )
    inputs = value(db, f"SELECT array_agg(inputs) {lessons}")
    assert all(math.isfinite(each) for row in inputs for each in row)


@pytest.mark.parametrize(
    ("setup", "arguments", "message"),
    [
        ("", "'items'", "not a fannroute index"),
        ("", "'i', NULL, 'nonesuch'", "unknown engine"),
        ("", "'i', NULL, 'ung'", 'no engine "ung"'),
        ("", "'i', 'items'", "column t.query does not exist"),
        ("DELETE FROM queries WHERE ctid > '(2,0)'", "'i', 'queries'", "too few"),
        ("INSERT INTO queries VALUES ('SELECT 1')", "'i', 'queries'", "is not served by index"),
        ("INSERT INTO queries VALUES ('DROP TABLE items')", "'i', 'queries'", "read-only SELECT"),
        (
            "INSERT INTO queries SELECT '' FROM generate_series(1, 20000)",
            "'i', 'queries'",
            "more than",
        ),
        ("TRUNCATE items", "'i'", "no calibrated segment"),
        ("SET TRANSACTION READ ONLY", "'i'", "read-only transaction"),
        ("SET ROLE pg_read_all_data", "'i'", "permission denied"),
    ],
)
def test_training_refuses(db: Connection, setup: str, arguments: str, message: str) -> None:
    db.execute(setup or "SELECT")
    with pytest.raises(psycopg.Error, match=message), db.transaction():
        db.execute(f"SELECT fannroute.train({arguments})")


def test_an_owner_may_train_and_a_stranger_sees_nothing(db: Connection) -> None:
    set_model(db, "ivf", "CASE n WHEN 0 THEN -3 ELSE 0 END")
    db.execute("""ALTER TABLE items OWNER TO pg_monitor; GRANT SELECT ON queries TO pg_monitor;
                  SET LOCAL ROLE pg_monitor""")
    assert value(db, "SELECT kept FROM fannroute.train('i', 'queries', 'ivf')")
    assert value(db, TRAINED) == ["ivf"]
    db.execute("SET LOCAL ROLE pg_checkpoint")
    assert value(db, TRAINED) is None


def test_rule(connect: Callable[[], Connection]) -> None:
    conn = connect()
    create(conn, 2000)
    conn.execute("""CREATE INDEX ON items USING fann_postfilter (v, labels);
                    CREATE INDEX ON items USING fannroute (v, labels)""")
    conn.execute("SET fannroute.router = rule")
    equality, both, either = (Search(f"labels {op} '{{1,2}}'") for op in ("=", "@>", "&&"))
    assert (route(conn, either)["Engine"], route(conn, either)["Rule"]) == ("postfilter",) * 2
    scan = route(conn, both)
    assert scan["Rule"] == f"ung (not in the index, so {scan['Engine']} instead)"

    conn.execute("CREATE INDEX ON items USING fannroute (v, labels) WITH (engines = 'ung,sieve')")
    assert [route(conn, each)["Engine"] for each in (equality, both)] == ["ung", "ung"]

    # With a hundred labels or more, AND goes to SIEVE.
    conn.execute("UPDATE items SET labels = labels || 100 + id WHERE id <= 100; ANALYZE items")
    assert [route(conn, each)["Engine"] for each in (equality, both)] == ["ung", "sieve"]
    assert min(check(conn, each) for each in (equality, both, either)) >= 0.7
    with settings(conn, {"fannroute.recall_target": 1}):
        assert route(conn, both)["Rule"] == "sieve (not exact, so prefilter instead)"
