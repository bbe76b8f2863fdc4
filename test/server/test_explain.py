"""EXPLAIN's figures agree with what the scan did. sql/explain.sql has the text format."""

from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from vectors import ENGINES, Search, create, database, scans, settings, value

SEARCH = Search("labels @> '{1}'")
ROUTE = {"Index Name", "Engine", "Effort", "Expected Recall", "Matching Rows"}
WORK = {"Searches", "Heap Fetches", "Fell Back", "Matches Exhausted", "Routing Time"}


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "explain") as conn:
        create(conn, 3000)
        conn.execute("CREATE INDEX i ON items USING fannroute (v, labels) WITH (engines = 'all')")
        yield conn


def test_plain_explain_foretells_the_route(db: Connection) -> None:
    (planned,) = scans(db, SEARCH.sql, "COSTS")
    (ran,) = scans(db, SEARCH.sql, "ANALYZE")
    assert {key: planned[key] for key in ROUTE} == {key: ran[key] for key in ROUTE}
    assert not WORK & planned.keys()
    assert ran["Matching Rows"] == value(db, f"SELECT count(*) FROM items WHERE {SEARCH.where}")
    assert 0.95 <= ran["Expected Recall"] <= 1
    assert 0 <= ran["Routing Time"] <= ran["Actual Total Time"]


@pytest.mark.parametrize(
    ("search", "options"),
    [
        (Search("labels @> $1", "$3", "$2"), "GENERIC_PLAN, VERBOSE"),
        (Search("labels @> (SELECT ARRAY[1 / (random() * 0)::int])"), "VERBOSE"),
        (Search(limit=0), "ANALYZE, VERBOSE"),
    ],
)
def test_no_route_without_values(db: Connection, search: Search, options: str) -> None:
    with settings(db, {"enable_sort": "off"}):
        (scan,) = scans(db, search.sql, options)
    assert (ROUTE | WORK) & scan.keys() == {"Index Name"}


@pytest.mark.parametrize(
    ("where", "exhausted"),
    [("labels @> '{1}'", False), ("labels @> '{10,11,12}'", True), ("id % 1000 = 0", True)],
)
def test_work_done(db: Connection, where: str, exhausted: bool) -> None:
    with settings(db, {"enable_sort": "off"}):
        (scan,) = scans(db, Search(where).sql)
    assert scan["Matches Exhausted"] == exhausted
    fetched, read = scan["Heap Fetches"], scan["Rows Read Sequentially"]
    assert fetched + read >= scan["Actual Rows"] + scan["Rows Removed by Filter"]
    assert exhausted == (scan["Matching Rows"] in (fetched, read))


@pytest.mark.parametrize("engine", ENGINES)
def test_fell_back(db: Connection, engine: str) -> None:
    with settings(db, {"enable_sort": "off", "fannroute.engine": engine}):
        assert not scans(db, Search().sql)[0]["Fell Back"]
        assert scans(db, Search("id % 1000 = 0").sql)[0]["Fell Back"] == (engine != "prefilter")


@pytest.mark.parametrize(
    ("changes", "verdicts"),
    [
        ({}, {"slower", "recall below the target"}),
        ({"fannroute.recall_target": 1}, {"not exact"}),
        ({"fannroute.engine": "ivf"}, {"another engine is forced"}),
    ],
)
def test_candidates(db: Connection, changes: dict[str, object], verdicts: set[str]) -> None:
    with settings(db, changes):
        (scan,) = scans(db, SEARCH.sql, "VERBOSE")
    candidates = {candidate["Engine"]: candidate for candidate in scan["Candidates"]}
    assert candidates.keys() == set(ENGINES)
    chosen = candidates.pop(scan["Engine"])
    assert (chosen["Verdict"], chosen["Effort"]) == ("chosen", scan["Effort"])
    for loser in candidates.values():
        assert loser["Verdict"] in verdicts
        assert loser["Verdict"] != "slower" or loser["Expected QPS"] <= chosen["Expected QPS"]


def test_auto_explain_evaluates_nothing(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("""
        CREATE INDEX ON items USING fannroute (v, labels);
        CREATE FUNCTION wanted() RETURNS int[] STABLE LANGUAGE plpgsql
            AS $$ BEGIN RAISE NOTICE 'called'; RETURN (SELECT ARRAY[min(id)] FROM items); END $$;
        LOAD 'auto_explain';
        SET auto_explain.log_min_duration = 0;
        SET auto_explain.log_level = notice""")
    with conn.transaction():
        conn.execute(f"DECLARE c CURSOR FOR {Search('labels @> wanted()').sql}")
        notices = []
        conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    (plan,) = notices
    assert "FannRoute" in str(plan)
