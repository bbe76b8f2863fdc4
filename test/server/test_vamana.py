"""The graphs that know their rows' labels: filtered_vamana, stitched_vamana and nhq."""

import statistics

import pytest

from cluster import Connection
from vectors import Search, check, create, point, scans

VAMANAS = ("filtered_vamana", "stitched_vamana")


def index(conn: Connection, engine: str, **options: int) -> None:
    """Build, verify and force the engine."""
    given = "".join(f", {engine}_{name} = {setting}" for name, setting in options.items())
    conn.execute(
        f"CREATE INDEX i ON items USING fannroute (v, labels) WITH (engines = '{engine}'{given})"
    )
    conn.execute("SELECT fannroute.verify('i')")
    conn.execute(f"SET fannroute.engine = {engine}; SET enable_sort = off")


def searches(where: str) -> list[Search]:
    return [Search(where, query=f"'{point(-n)}'") for n in range(1, 11)]


def codes_scored(conn: Connection, where: str) -> float:
    """The mean for some searches, none of which may fall back."""
    plans = [scans(conn, search.sql)[0] for search in searches(where)]
    assert not any(plan["Fell Back"] for plan in plans), where
    return statistics.mean(int(plan["8-bit Codes Scored"]) for plan in plans)


@pytest.mark.parametrize("engine", VAMANAS)
def test_walk_keeps_to_the_labels(conn: Connection, engine: str) -> None:
    """However small their share, it is no longer than a walk with no filter."""
    create(conn, 4000)
    index(conn, engine, min_label_rows=200)
    conn.execute("SET fannroute.effort = 24")
    unfiltered = codes_scored(conn, "true")
    for where in ("labels @> '{6}'", "labels && '{5,6}'", "labels = '{1}'"):
        assert codes_scored(conn, where) < unfiltered, where
        assert statistics.mean(check(conn, search) for search in searches(where)) >= 0.95, where


@pytest.mark.parametrize("engine", VAMANAS)
def test_each_label_of_an_or_is_searched(conn: Connection, engine: str) -> None:
    """Even if they lie apart from each other and from the query."""
    create(conn, 4000)
    conn.execute("UPDATE items SET labels = ARRAY[cluster]")
    index(conn, engine, min_label_rows=100)
    conn.execute("SET fannroute.effort = 16")
    apart = searches("labels && '{1,2,3,4,5,6,7,8}'")
    assert statistics.mean(check(conn, search) for search in apart) >= 0.95


@pytest.mark.parametrize("engine", VAMANAS)
def test_labels_too_rare_to_walk_are_scanned(conn: Connection, engine: str) -> None:
    create(conn, 2000)
    conn.execute("UPDATE items SET labels = '{99}' WHERE id = 7")
    index(conn, engine)
    search = Search("labels && '{1,99}'", limit=1, query=f"'{point(7)}'")
    assert not scans(conn, search.sql)[0]["Fell Back"]
    assert check(conn, search) == 1


@pytest.mark.parametrize("engine", VAMANAS)
@pytest.mark.parametrize("degree", [4, 192])
def test_every_row_of_a_label_can_be_reached(conn: Connection, engine: str, degree: int) -> None:
    """Even among equal vectors, and from rows with more labels than links."""
    create(conn, 1500)
    conn.execute("UPDATE items SET v = %s WHERE id %% 3 = 0", [point(1)])
    conn.execute(
        "UPDATE items SET labels = ARRAY(SELECT generate_series(100, 199)) WHERE id % 70 = 0"
    )
    index(conn, engine, degree=degree, label_degree=4, build_width=8, min_label_rows=16)
    conn.execute("SET fannroute.effort = 1500")
    for label in (1, 12, 100, 199):
        assert check(conn, Search(f"labels @> '{{{label}}}'", limit=20)) == 1


def test_penalty_shortens_the_walk_of_nhq(conn: Connection) -> None:
    create(conn, 4000)
    conn.execute("SET fannroute.effort = 10")
    index(conn, "nhq", penalty=0)
    blind = codes_scored(conn, "labels @> '{1,2}'")
    conn.execute("DROP INDEX i")
    index(conn, "nhq")
    assert codes_scored(conn, "labels @> '{1,2}'") < 0.8 * blind
