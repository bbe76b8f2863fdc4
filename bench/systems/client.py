"""The one client for all SQL: prepared statements and binary parameters, straight through libpq."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from time import perf_counter
from typing import Any

from psycopg import pq
from psycopg.pq.abc import PGresult

from bench.data.model import Workload
from bench.errors import BenchError
from bench.measure import Answer
from bench.systems import wire
from bench.systems.database import Database

# Rows and filters hold their labels sorted, so array equality is set equality.
CONDITIONS = {"equality": "labels = $2", "and": "labels @> $2", "or": "labels && $2"}
WITHOUT_FANNROUTE = {"fannroute.enable": "off"}
_serial = count()


class Client:
    """Prepares statements for a workload: $1 is the query vector, $2 the filter."""

    def __init__(self, database: Database, workload: Workload):
        self.database = database
        self.workload = workload
        self.distance = f"embedding {database.operator} $1"
        self.source = "items"
        self.condition = CONDITIONS[workload.predicate]
        self.vectors = [wire.vector(values) for values in workload.vectors]
        self.clock: Callable[[], float] = perf_counter

    def filter(self, query: int) -> list[bytes]:
        """Encode a query's parameters from $2 on."""
        return [wire.int_array(self.workload.filters[query])]

    def select(self, *, where: str = "", order: str = "") -> str:
        """Return the benchmark's query, or a variant of it."""
        where, order = where or self.condition, order or self.distance
        return (
            f"SELECT id FROM {self.source} WHERE {where} ORDER BY {order} LIMIT {self.workload.k}"
        )

    def example(self, query: int) -> str:
        """Return a query's parameters as SQL literals."""
        labels = ",".join(map(str, self.workload.filters[query]))
        return f"'{self.workload.vectors[query].tolist()}', '{{{labels}}}'"


class Statement:
    """A `Search`: one statement under its own settings, whose plan must contain any `expected`."""

    def __init__(
        self,
        client: Client,
        sql: str,
        settings: Mapping[str, object],
        expected: str | None,
        filters: Sequence[bytes] | None = None,
    ):
        self._client, self._database = client, client.database
        self._sql, self._expected = sql, expected
        self._settings = {"plan_cache_mode": "force_generic_plan", **settings}
        self._parameters = [
            [vector, filters[query]] if filters else [vector, *client.filter(query)]
            for query, vector in enumerate(client.vectors)
        ]
        self._example = "NULL, NULL" if filters else client.example(0)
        self._name = f"statement_{next(_serial)}"
        self._check(self._database.connection.pgconn.prepare(self._name.encode(), sql.encode()))

    def __call__(self, queries: Sequence[int]) -> list[Answer]:
        self._activate()
        run = self._database.connection.pgconn.exec_prepared
        name, binary = self._name.encode(), int(pq.Format.BINARY)
        formats, clock = [binary] * len(self._parameters[0]), self._client.clock
        timed = []
        for query in queries:
            parameters = self._parameters[query]
            start = clock()
            result = run(name, parameters, formats, binary)
            timed.append((result, clock() - start))
        return [Answer(self._ids(result), seconds) for result, seconds in timed]

    def explain(self, queries: Sequence[int]) -> list[dict[str, Any]]:
        """Run queries under EXPLAIN ANALYZE, and return the top node of each plan."""
        self._activate()
        run = self._database.connection.pgconn.exec_params
        sql = f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {self._sql}".encode()
        plans = []
        for query in queries:
            parameters = self._parameters[query]
            result = run(sql, parameters, None, [pq.Format.BINARY] * len(parameters))
            self._check(result)
            plans.append(json.loads(result.get_value(0, 0) or b"")[0]["Plan"])
        return plans

    def plan(self) -> str:
        """Apply the settings and return the plan, which is then cached."""
        connection = self._database.connection
        connection.execute("RESET ALL")
        connection.execute(
            "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[])"
            " AS settings (name, value)",
            (list(self._settings), [str(value) for value in self._settings.values()]),
        )
        explain = f"EXPLAIN (COSTS OFF) EXECUTE {self._name}({self._example})"
        return "\n".join(line[:200] for (line,) in connection.execute(explain.encode()))

    def _activate(self) -> None:
        plan = self.plan()
        if self._expected is None:
            return
        if self._expected not in plan or ("FannRoute" in plan) != ("FannRoute" in self._expected):
            raise BenchError(f"expected {self._expected} to serve\n{self._sql}\nbut got\n{plan}")

    def _ids(self, result: PGresult) -> list[int]:
        self._check(result)
        return [int.from_bytes(result.get_value(row, 0) or b"") for row in range(result.ntuples)]

    def _check(self, result: PGresult) -> None:
        if result.status not in (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK):
            raise BenchError(f"{self._sql}\n{result.error_message.decode(errors='replace')}")
