"""Indexes that an earlier build of the library wrote are still read, and written to."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

import pytest

import pages
import stored_format
from cluster import Cluster, Connection
from specimens import SPECIMENS, Specimen
from stress import FILTERS, check_rows, prefer_index, statistic
from vectors import Search, check, check_exact, point, scans, settings, value

pytestmark = pytest.mark.skipif(sys.byteorder != "little", reason="the files are little-endian")


@pytest.fixture(scope="module")
def format_2() -> Iterator[Cluster]:
    with pages.unchecked_server() as cluster:
        with cluster.connect() as conn:
            for specimen in SPECIMENS:
                specimen.create(conn, empty=True)
        pages.write_relations(cluster, stored_format.read(2))
        yield cluster


def _check(conn: Connection, specimen: Specimen) -> list[int]:
    conn.execute(f"SELECT fannroute.verify('{specimen.index}')")
    searches: list[Search] = [
        replace(specimen.search, where=where, query=f"'{point(-seed, specimen.dims)}'")
        for seed, where in enumerate((*FILTERS, "cluster = 3", "cluster BETWEEN 2 AND 9") * 2, 1)
    ]
    for search in searches:
        check_exact(conn, search)
    # Those that were built when the files were made, which later engines were not.
    measured = f"SELECT array_agg(DISTINCT engine) FROM fannroute.measurements('{specimen.index}')"
    engines = value(conn, measured)
    assert {"ivf", "postfilter" if specimen.engines == "all" else "ivf"} <= set(engines)
    for engine in engines:
        with settings(conn, {"fannroute.engine": engine}):
            assert scans(conn, specimen.search.sql)[0]["Engine"] == engine
            assert mean(check(conn, search) for search in searches) >= 0.9, engine
    return check_rows(conn, specimen.search)


@pytest.mark.parametrize("specimen", SPECIMENS, ids=lambda specimen: specimen.table)
def test_format_2(format_2: Cluster, specimen: Specimen) -> None:
    with format_2.connect() as conn:
        assert statistic(prefer_index(conn), "format_version", specimen.index) == 2
        stored = _check(conn, specimen)
        assert len(stored) > specimen.rows

        conn.execute(specimen.insert_sql(30_000, 1000))
        conn.execute(f"DELETE FROM {specimen.table} WHERE id % 10 = 0")
        expected = [id for id in (*stored, *range(30_000, 31_000)) if id % 10 != 0]
        conn.execute(f"VACUUM {specimen.table}")
        assert check_rows(conn, specimen.search) == expected
        conn.execute(f"SELECT fannroute.compact('{specimen.index}')")
        assert _check(conn, specimen) == expected
