"""The harness must really crash and replicate, or the tests that rely on it prove nothing."""

import pytest

from cluster import Cluster


@pytest.mark.parametrize("kill", [False, True])
def test_crash_forces_recovery(cluster: Cluster, kill: bool) -> None:
    with cluster.connect() as conn:
        conn.execute("CREATE TABLE t AS SELECT 1 AS n")
    cluster.crash(kill=kill)
    cluster.start()
    assert "automatic recovery in progress" in cluster.log()
    with cluster.connect() as conn:
        assert conn.execute("TABLE t").fetchall() == [(1,)]


def test_standby_follows_and_is_promoted(cluster: Cluster, standby: Cluster) -> None:
    with cluster.connect() as conn:
        conn.execute("CREATE TABLE t AS SELECT 1 AS n")
    standby.catch_up(cluster)
    with standby.connect() as conn:
        assert conn.execute("SELECT n, pg_is_in_recovery() FROM t").fetchall() == [(1, True)]
        standby.promote()
        conn.execute("INSERT INTO t VALUES (2)")
