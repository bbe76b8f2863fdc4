"""What fannroute costs outside a warm connection's prepared statements."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from statistics import mean, median
from time import perf_counter, time

from psycopg import pq

from bench.data.truth import Truth
from bench.errors import BenchError
from bench.measure import Answer, Contender, pinned, race
from bench.systems.client import Client, Statement
from bench.systems.database import Database
from bench.systems.fannroute import OUR_SCAN

FIRST_QUERIES = 15
# Clients start together, once each has had time to connect and warm up.
START_DELAY_SECONDS = 1.0
RUN_SECONDS = 1.0


@dataclass(frozen=True)
class Figure:
    """One line of the table."""

    what: str
    value: float
    unit: str


@contextmanager
def _session(database: Database, core: int, kernels: str = "auto") -> Iterator[Database]:
    options = f"-c fannroute.kernels={kernels}"
    with database.cluster.connect(prepare_threshold=None, options=options) as connection:
        session = Database(database.dataset, database.home, database.cluster, connection)
        with pinned(core, session.pid):
            yield session


class _Unprepared:
    """A `Search` that sends the statement anew each time, with its parameters as text."""

    def __init__(self, client: Client):
        self._connection, self._sql = client.database.connection.pgconn, client.select()
        self._workload = client.workload

    def send(self, sql: str, query: int) -> tuple[list[bytes], float]:
        """Return a statement's first column, and the time that it took."""
        vector = ",".join(map(str, self._workload.vectors[query]))
        labels = ",".join(map(str, self._workload.filters[query]))
        command, parameters = sql.encode(), [f"[{vector}]".encode(), f"{{{labels}}}".encode()]
        start = perf_counter()
        result = self._connection.exec_params(command, parameters)
        seconds = perf_counter() - start
        if result.status != pq.ExecStatus.TUPLES_OK:
            raise BenchError(f"{sql}\n{result.error_message.decode(errors='replace')}")
        return [result.get_value(row, 0) or b"" for row in range(result.ntuples)], seconds

    def __call__(self, queries: Sequence[int]) -> list[Answer]:
        sent = (self.send(self._sql, query) for query in queries)
        return [Answer(list(map(int, ids)), seconds) for ids, seconds in sent]

    def planning_seconds(self, queries: int) -> float:
        """Return the median of EXPLAIN's Planning Time."""
        sql = f"EXPLAIN (SUMMARY, FORMAT JSON) {self._sql}"
        plans = (json.loads(self.send(sql, query)[0][0])[0] for query in range(queries))
        return float(median(plan["Planning Time"] for plan in plans)) / 1000


def _prepared(session: Database, truth: Truth) -> Statement:
    client = Client(session, truth.workload)
    return Statement(client, client.select(), {}, OUR_SCAN)


def _mean_seconds(search: Statement | _Unprepared, truth: Truth, sample: int, rounds: int) -> float:
    (measured,) = race([Contender("fannroute", None, "", search, sample)], truth, rounds)
    return float(measured.seconds.mean())


def _by_kernels(
    database: Database, truth: Truth, sample: int, core: int, rounds: int
) -> Iterator[Figure]:
    names = database.value("SELECT enumvals FROM pg_settings WHERE name = 'fannroute.kernels'")
    for name in reversed(names[1:]):
        with _session(database, core, name) as session:
            search = _prepared(session, truth)
            search(range(len(truth.workload)))
            yield Figure(
                f"Prepared, with the {name} kernels",
                1e6 * _mean_seconds(search, truth, sample, rounds),
                "µs",
            )


def _unprepared(
    database: Database, truth: Truth, sample: int, core: int, rounds: int
) -> Iterator[Figure]:
    with _session(database, core) as session:
        search = _Unprepared(Client(session, truth.workload))
        search(range(len(truth.workload)))
        yield Figure(
            "Unprepared, with text parameters",
            1e6 * _mean_seconds(search, truth, sample, rounds),
            "µs",
        )
        planning = search.planning_seconds(sample)
        session.execute("SET fannroute.enable = off")
        yield Figure("Its planning", 1e6 * planning, "µs")
        yield Figure(
            "Its planning with `fannroute.enable` off", 1e6 * search.planning_seconds(sample), "µs"
        )


def _first_queries(database: Database, truth: Truth, core: int) -> Iterator[Figure]:
    def first(query: int, *, searching: bool) -> float:
        with _session(database, core) as session:
            client = Client(session, truth.workload)
            where = f"{client.condition} AND {client.distance} < 0 AND ctid = '(0,1)'"
            sql = client.select() if searching else f"SELECT id FROM items WHERE {where}"
            return _Unprepared(client).send(sql, query)[1]

    queries = range(min(FIRST_QUERIES, len(truth.workload)))
    for what, searching in (
        ("A connection's first query", True),
        ("Likewise, but fetching one row by `ctid`", False),
    ):
        yield Figure(
            what, 1e3 * median(first(query, searching=searching) for query in queries), "ms"
        )


# For forked clients, since neither can be sent to them.
_inherited: list[tuple[Database, Truth]] = []


def _run_client(core: int, start: float) -> tuple[float, float]:
    """Return queries per second: of the clock, and of the backend's CPU time."""
    ((database, truth),) = _inherited
    with _session(database, core) as session:
        search, queries = _prepared(session, truth), range(len(truth.workload))
        search(queries)
        while time() < start:
            search(queries[:100])
        done, began, cpu_before = 0, perf_counter(), session.backend_seconds()
        while done == 0 or time() < start + RUN_SECONDS:
            done += len(search(queries))
        return done / (perf_counter() - began), done / (session.backend_seconds() - cpu_before)


def _two_clients(database: Database, truth: Truth) -> Iterator[Figure]:
    cores = sorted(os.sched_getaffinity(0))[-2:]
    if len(cores) < 2:
        return
    _inherited[:] = [(database, truth)]
    with ProcessPoolExecutor(2, get_context("fork")) as pool:

        def run(some: Sequence[int]) -> list[tuple[float, float]]:
            return list(pool.map(_run_client, some, [time() + START_DELAY_SECONDS] * len(some)))

        alone, together = [run([core])[0] for core in cores], run(cores)
    _inherited.clear()
    for position, what in enumerate(
        ("Two clients on two cores, against one", "Likewise, by the backends' CPU time alone")
    ):
        ratio = sum(each[position] for each in together) / mean(each[position] for each in alone)
        yield Figure(what, ratio, "times")


def measure_sessions(
    database: Database, truth: Truth, sample: int, *, core: int, rounds: int
) -> list[Figure]:
    """Time one workload on new connections. Our index must be built, and this process unpinned."""
    return [
        *_by_kernels(database, truth, sample, core, rounds),
        *_unprepared(database, truth, sample, core, rounds),
        *_first_queries(database, truth, core),
        *_two_clients(database, truth),
    ]
