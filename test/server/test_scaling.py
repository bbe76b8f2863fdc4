"""The recipes of docs/scaling.md, as written there, on local servers."""

import contextlib
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from cluster import PORT, SUPERUSER, Cluster, Connection, Settings
from stress import server
from vectors import Search, create, exact, point, scans, value

PAGE = (Path(__file__).parents[2] / "docs/scaling.md").read_text()
SHARD, *COORDINATOR = re.findall(r"^```sql\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
# Shards log each plan, since nothing else shows how they served a cursor.
LOG_PLANS: Settings = {
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": 0,
}
NEAREST = "SELECT id FROM nearest(%s::vector, %s::int[], %s)"
ON_PARENT = "SELECT id FROM items WHERE labels @> '{{1}}' ORDER BY embedding <-> '{}' LIMIT 10"


@dataclass(frozen=True)
class Sharded:
    """The coordinator also has all the rows in a local table, `source`."""

    coordinator: Cluster
    conn: Connection
    shards: list[Cluster]

    def point_at(self, number: int, *hosts: Cluster) -> None:
        sockets = ",".join(str(host.directory) for host in hosts)
        self.conn.execute(f"ALTER SERVER shard{number} OPTIONS (SET host '{sockets}')")

    def nearest(self, query: str, wanted: list[int], k: int) -> list[int]:
        return [n for (n,) in self.conn.execute(NEAREST, [query, wanted, k])]

    def truth(self, query: str, wanted: list[int], k: int) -> list[int]:
        rows = self.conn.execute(
            "SELECT id FROM source WHERE labels @> %s::int[] ORDER BY v <-> %s::vector LIMIT %s",
            [wanted, query, k],
        )
        return [n for (n,) in rows]

    @contextlib.contextmanager
    def routing(self) -> Iterator[list[list[str]]]:
        """Afterwards, the list holds the engines that each shard chose meanwhile."""
        starts = [len(shard.log()) for shard in self.shards]
        engines: list[list[str]] = []
        yield engines
        for shard, start in zip(self.shards, starts, strict=True):
            engines.append(re.findall(r"Engine: (\w+)", shard.log()[start:]))


@pytest.fixture(scope="module")
def sharded() -> Iterator[Sharded]:
    with contextlib.ExitStack() as stack:
        shards = [stack.enter_context(server(LOG_PLANS)) for _ in range(2)]
        coordinator = stack.enter_context(Cluster({"fsync": False}))
        conn = stack.enter_context(coordinator.connect())
        sharded = Sharded(coordinator, conn, shards)
        conn.execute("CREATE EXTENSION vector")
        conn.execute("".join(COORDINATOR))
        for number, shard in enumerate(shards):
            sharded.point_at(number, shard)
            with shard.connect() as own:
                own.execute(SHARD)
        create(conn, 16000, table="source")
        conn.execute("INSERT INTO items SELECT id, labels, v FROM source; ANALYZE items")
        for shard in shards:
            with shard.connect() as own:
                own.execute("VACUUM ANALYZE shard_items")
        yield sharded


def test_each_shard_routes_and_the_merge_meets_the_target(sharded: Sharded) -> None:
    with sharded.routing() as engines:
        for wanted, k in (([], 10), ([1], 1), ([1], 10), ([1], 150), ([2, 3], 10)):
            recalls = []
            for n in range(1, 21):
                found = sharded.nearest(point(-n), wanted, k)
                assert len(set(found)) == k
                recalls.append(len(set(found) & set(sharded.truth(point(-n), wanted, k))) / k)
            assert statistics.mean(recalls) >= 0.95, (wanted, k)
    for chosen in engines:
        assert len(chosen) == 100
        assert "ivf" in chosen


@pytest.mark.parametrize(("wanted", "k"), [([], 10), ([1], 150), ([2, 3], 10), ([12], 1)])
def test_shards_get_the_limit_and_search_at_once(
    sharded: Sharded, wanted: list[int], k: int
) -> None:
    plans = []
    with sharded.coordinator.connect() as conn:
        conn.add_notice_handler(lambda notice: plans.append(str(notice.message_primary)))
        conn.execute("""
            LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
            SET auto_explain.log_nested_statements = on; SET auto_explain.log_verbose = on;
            SET auto_explain.log_level = notice; SET plan_cache_mode = force_generic_plan""")
        conn.execute(NEAREST, [point(-1), wanted, k])
    assert plans[0].count("Async Foreign Scan") == 2, plans[0]
    assert len(re.findall(f"Remote SQL: .* ORDER BY .* LIMIT {k}:", plans[0])) == 2, plans[0]


def test_the_plain_query_is_exact(sharded: Sharded) -> None:
    with sharded.routing() as engines:
        rows = sharded.conn.execute(ON_PARENT.format(point(-1))).fetchall()
    assert [n for (n,) in rows] == sharded.truth(point(-1), [1], 10)
    assert engines == [["prefilter"]] * 2


def test_the_target_is_a_server_option(sharded: Sharded) -> None:
    with sharded.routing() as engines:
        sharded.conn.execute(
            "ALTER SERVER shard0 OPTIONS (ADD options '-c fannroute.recall_target=1')"
        )
        sharded.nearest(point(-1), [], 10)
        sharded.conn.execute("ALTER SERVER shard0 OPTIONS (DROP options)")
    assert engines == [["prefilter"], ["ivf"]]


def test_a_lost_shard(sharded: Sharded) -> None:
    conn, lost = sharded.conn, sharded.shards[1]
    search = (point(-1), [1], 10)
    answer = sharded.nearest(*search)
    surviving = value(conn, "SELECT min(id) FROM items0")
    with lost.standby() as standby:
        lost.crash()
        for attempt in (
            lambda: sharded.nearest(*search),
            lambda: conn.execute(ON_PARENT.format(point(-1))),
        ):
            with pytest.raises(psycopg.OperationalError) as caught:
                attempt()
            assert str(caught.value.sqlstate).startswith("08")
        assert value(conn, f"SELECT id FROM items WHERE id = {surviving}") == surviving

        sharded.point_at(1, lost, standby)
        assert sharded.nearest(*search) == answer
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            conn.execute("DELETE FROM items1")
    lost.start()
    assert sharded.nearest(*search) == answer


def test_replicas_share_the_searches(sharded: Sharded) -> None:
    cluster = sharded.shards[0]
    search = Search("labels @> '{1}'", table="shard_items", column="embedding").sql

    def serve() -> str:
        """Search through the page's connection string, and return who answered."""
        hosts = ",".join(str(each.directory) for each in (cluster, first, second))
        (options,) = re.findall(r"^host=\S+ (.*)", PAGE, re.MULTILINE)
        with psycopg.connect(
            options, host=hosts, hostaddr="", port=PORT, user=SUPERUSER, dbname="postgres"
        ) as conn:
            assert route(conn) == primary_route
            assert conn.execute(search).fetchall() == answer
            measured = value(conn, "SELECT recall FROM fannroute.measure_recall(%s)", [search])
            assert measured == recall
            return str(value(conn, "SHOW unix_socket_directories"))

    def route(conn: Connection) -> tuple[str, int]:
        (scan,) = scans(conn, search)
        return scan["Engine"], scan["Effort"]

    with cluster.standby() as first, cluster.standby() as second:
        with cluster.connect() as conn:
            primary_route, answer = route(conn), conn.execute(search).fetchall()
            recall = len(set(answer) & set(exact(conn, search))) / 10

        served: set[str] = set()
        for _ in range(30):
            if len(served) < 2:
                served.add(serve())
        assert served == {str(first.directory), str(second.directory)}
        first.crash()
        assert serve() == str(second.directory)
        second.crash()
        assert serve() == str(cluster.directory)
