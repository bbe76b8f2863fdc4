"""pg_dump and restore rebuild an index, with its options and a calibration of its own."""

import pytest

from cluster import Cluster
from stress import CREATE_INDEX, INDEX, Window, check_index
from vectors import create, value

ROWS = 1500
DEFINITION = f"SELECT pg_get_indexdef('{INDEX}'::regclass)"
CALIBRATIONS = "SELECT array_agg(DISTINCT calibration) FROM fannroute.benchmark"


@pytest.mark.parametrize("form", ["plain", "custom"])
def test_dump_and_restore(cluster: Cluster, form: str) -> None:
    window, dump = Window(ROWS), cluster.directory / "dump"
    with cluster.connect() as conn:
        create(conn, ROWS)
        conn.execute(CREATE_INDEX)
        window.slide(conn, 500)
        conn.execute("UPDATE fannroute.benchmark SET qps = 1")
        conn.execute("CREATE DATABASE restored")
        definition, calibrations = value(conn, DEFINITION), value(conn, CALIBRATIONS)

    cluster.run("pg_dump", f"--format={form}", "--file", dump, "postgres")
    if form == "plain":
        cluster.run("psql", "-X", "--set=ON_ERROR_STOP=1", "--file", dump, "restored")
    else:
        cluster.run("pg_restore", "--exit-on-error", "--jobs=2", "--dbname=restored", dump)

    with cluster.connect("restored") as conn:
        assert value(conn, DEFINITION) == definition
        assert check_index(conn) == list(window.ids)
        assert set(value(conn, CALIBRATIONS)).isdisjoint(calibrations)
        assert value(conn, "SELECT count(*) FROM fannroute.benchmark_edits") == 0
