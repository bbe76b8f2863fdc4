"""fannroute.benchmark: what it shows, and how editing it steers the router."""

from collections.abc import Callable

import psycopg
import pytest

from cluster import Connection
from vectors import ENGINES, ROUTES, Search, check, check_exact, create, scans, settings, value

SEARCH = Search("labels @> '{1}'")
EDITS = "SELECT count(*) FROM fannroute.benchmark WHERE qps IN (1e9, 1e-3)"


@pytest.fixture
def items(conn: Connection) -> Connection:
    create(conn, 2000)
    conn.execute("CREATE INDEX i ON items USING fannroute (v, labels) WITH (engines = 'all')")
    return conn


def favour(conn: Connection, engine: str, where: str = "true") -> None:
    conn.execute(f"""UPDATE fannroute.benchmark SET recall = 1, margin = 0,
                     qps = CASE engine WHEN '{engine}' THEN 1e9 ELSE 1e-3 END WHERE {where}""")


def route(conn: Connection, field: str = "Engine") -> object:
    (scan,) = scans(conn, SEARCH.sql)
    return scan[field]


def test_build_measures_every_engine_and_predicate(items: Connection) -> None:
    measured = items.execute("SELECT DISTINCT predicate, engine FROM fannroute.benchmark")
    predicates = ("none", "label", "equality", "and", "or")
    assert set(measured) == {(p, engine) for p in predicates for engine in ENGINES}
    assert value(
        items,
        """SELECT bool_and(index_name = 'i'::regclass AND recall BETWEEN 0 AND 1 AND margin >= 0
               AND qps > 0 AND qps < 'Infinity' AND queries > 0 AND fell_back BETWEEN 0 AND 1
               AND matches BETWEEN 2000 / 4 ^ (band + 1) AND 2000 / 4 ^ band)
           FROM fannroute.benchmark""",
    )


def test_edits_reach_other_sessions_on_commit(
    items: Connection, connect: Callable[[], Connection]
) -> None:
    other = connect()
    for engine in ENGINES:
        before = route(other)
        with items.transaction():
            favour(items, engine)
            assert (route(items), route(other)) == (engine, before)
        assert route(other) == engine

    with items.transaction(force_rollback=True):
        favour(items, ENGINES[0])
        assert route(items) == ENGINES[0]
    assert route(items) == route(other) == route(connect()) == ENGINES[-1]


def test_fastest_effort_that_meets_the_target(items: Connection) -> None:
    favour(items, "ivf")
    efforts = """SELECT array_agg(DISTINCT effort ORDER BY effort) FROM fannroute.benchmark
                 WHERE (engine, predicate) = ('ivf', 'label') AND band = 0"""
    least = value(items, efforts)[0]
    items.execute(f"""UPDATE fannroute.benchmark SET recall = 0.92, qps = 1e10, effort = 3
                      WHERE engine = 'ivf' AND effort = {least}""")
    assert route(items, "Effort") != 3
    with settings(items, {"fannroute.recall_target": 0.9}):
        assert (route(items, "Effort"), route(items, "Expected Recall")) == (3, 0.92)
        items.execute("UPDATE fannroute.benchmark SET margin = 0.05 WHERE effort = 3")
        assert route(items, "Effort") != 3


@pytest.mark.parametrize(
    "edit", ["UPDATE fannroute.benchmark SET recall = 0.5", "DELETE FROM fannroute.benchmark"]
)
def test_prefilter_serves_when_nothing_qualifies(items: Connection, edit: str) -> None:
    favour(items, "ivf")
    items.execute(edit)
    assert route(items) == "prefilter"
    assert check(items, SEARCH) == 1


def test_edits_choose_between_indexes(items: Connection) -> None:
    items.execute("CREATE INDEX j ON items USING fannroute (v, labels)")
    for index in ("i", "j"):
        favour(items, "none")
        favour(items, "ivf", f"index_name = '{index}'::regclass")
        assert route(items, "Index Name") == index


def test_nonsense_is_harmless(items: Connection) -> None:
    reals = ["'NaN'", "'Infinity'", "'-Infinity'", "-1", "0", "1e-40", "3e38"]
    integers = ["-2147483647", "-1", "0", "256", "2147483647"]
    for assignment in (
        *(f"{column} = {real}" for column in ("recall", "margin", "qps") for real in reals),
        *(f"{column} = {integer}" for column in ("effort", "band") for integer in integers),
        *(f"engine = '{engine}'" for engine in (*ENGINES, "", "nonesuch")),
        "predicate = 'nonesuch'",
        "predicate = repeat('label', 100000)",
    ):
        with items.transaction(force_rollback=True):
            items.execute(f"UPDATE fannroute.benchmark SET {assignment} WHERE band = 0")
            check_exact(items, SEARCH)
            for engine in ROUTES:
                with settings(items, {"fannroute.engine": engine}):
                    check(items, SEARCH)
                    assert scans(items, SEARCH.sql, "ANALYZE, VERBOSE"), assignment


@pytest.mark.parametrize(
    "assignment", ["recall = NULL", "matches = 1", "index_name = 'items'", "entry = entry + 1"]
)
def test_edit_that_cannot_be_kept_is_refused(items: Connection, assignment: str) -> None:
    with pytest.raises((psycopg.errors.NotNullViolation, psycopg.errors.FeatureNotSupported)):
        items.execute(f"UPDATE fannroute.benchmark SET {assignment}")


def test_edits_last_until_the_next_calibration(items: Connection) -> None:
    for command, lasts in (
        ("VACUUM ANALYZE items", True),
        ("ALTER INDEX i RENAME TO j; ALTER INDEX j RENAME TO i", True),
        ("SELECT fannroute.calibrate('i')", False),
        ("REINDEX INDEX i", False),
        ("REINDEX INDEX CONCURRENTLY i", False),
    ):
        favour(items, "postfilter")
        items.execute(command)
        assert (value(items, EDITS) > 0) == lasts, command
        assert value(items, "SELECT count(*) FROM fannroute.benchmark") > 0
        (scan,) = scans(items, SEARCH.sql, "VERBOSE")
        assert any(each.get("Expected QPS", 1) < 1 for each in scan["Candidates"]) == lasts


def test_edits_survive_while_their_index_is_locked(
    items: Connection, connect: Callable[[], Connection]
) -> None:
    favour(items, "postfilter")
    edits = value(items, EDITS)
    other = connect()
    with other.transaction(force_rollback=True):
        other.execute("DROP INDEX i")
        items.execute("UPDATE fannroute.benchmark SET qps = qps WHERE false")
    assert value(items, EDITS) == edits


def test_dropped_index_vanishes(items: Connection) -> None:
    favour(items, "ivf")
    items.execute("DROP INDEX i")
    assert value(items, "SELECT count(*) FROM fannroute.benchmark") == 0
    assert value(items, "SELECT count(*) FROM fannroute.index_stats") == 0
    favour(items, "ivf")
    assert value(items, "SELECT count(*) FROM fannroute.benchmark_edits") == 0
