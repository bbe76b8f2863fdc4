"""The one client for all SQL: prepared statements and binary parameters, straight through libpq."""

import json
from collections.abc import Mapping, Sequence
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
        self.condition = CONDITIONS[workload.predicate]
        self.vectors = [wire.vector(values) for values in workload.vectors]
        self.filters = [wire.int_array(workload.filters[query]) for query in range(len(workload))]

    def select(self, *, where: str = "", order: str = "") -> str:
        """Return the benchmark's query, or a variant of it."""
        where, order = where or self.condition, order or self.distance
        return f"SELECT id FROM items WHERE {where} ORDER BY {order} LIMIT {self.workload.k}"

    def example(self, query: int) -> str:
        """Return a query's parameters as SQL literals."""
        labels = ",".join(map(str, self.workload.filters[query]))
        return f"'{self.workload.vectors[query].tolist()}', '{{{labels}}}'"


class Statement:
    """A `Search`: one statement under its own settings, whose plan must contain `expected`."""

    def __init__(
        self,
        client: Client,
        sql: str,
        settings: Mapping[str, object],
        expected: str,
        filters: Sequence[bytes] | None = None,
    ):
        self._database, self._sql, self._expected = client.database, sql, expected
        self._settings = {"plan_cache_mode": "force_generic_plan", **settings}
        self._parameters = list(zip(client.vectors, filters or client.filters, strict=True))
        self._example = "NULL, NULL" if filters else client.example(0)
        self._name = f"statement_{next(_serial)}"
        self._check(self._database.connection.pgconn.prepare(self._name.encode(), sql.encode()))

    def __call__(self, queries: Sequence[int]) -> list[Answer]:
        self._activate()
        run = self._database.connection.pgconn.exec_prepared
        name, binary = self._name.encode(), int(pq.Format.BINARY)
        formats = [binary, binary]
        timed = []
        for query in queries:
            parameters = self._parameters[query]
            start = perf_counter()
            result = run(name, parameters, formats, binary)
            timed.append((result, perf_counter() - start))
        return [Answer(self._ids(result), seconds) for result, seconds in timed]

    def explain(self, queries: Sequence[int]) -> list[dict[str, Any]]:
        """Run queries under EXPLAIN ANALYZE, and return the top node of each plan."""
        self._activate()
        run = self._database.connection.pgconn.exec_params
        sql = f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {self._sql}".encode()
        plans = []
        for query in queries:
            result = run(sql, self._parameters[query], None, [pq.Format.BINARY] * 2)
            self._check(result)
            plans.append(json.loads(result.get_value(0, 0) or b"")[0]["Plan"])
        return plans

    def _activate(self) -> None:
        """Apply the settings and check the plan, which also caches it before the clock starts."""
        connection = self._database.connection
        connection.execute("RESET ALL")
        connection.execute(
            "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[])"
            " AS settings (name, value)",
            (list(self._settings), [str(value) for value in self._settings.values()]),
        )
        explain = f"EXPLAIN (COSTS OFF) EXECUTE {self._name}({self._example})"
        plan = "\n".join(line[:200] for (line,) in connection.execute(explain.encode()))
        if self._expected not in plan or ("FannRoute" in plan) != ("FannRoute" in self._expected):
            raise BenchError(f"expected {self._expected} to serve\n{self._sql}\nbut got\n{plan}")

    def _ids(self, result: PGresult) -> list[int]:
        self._check(result)
        return [int.from_bytes(result.get_value(row, 0) or b"") for row in range(result.ntuples)]

    def _check(self, result: PGresult) -> None:
        if result.status not in (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK):
            raise BenchError(f"{self._sql}\n{result.error_message.decode(errors='replace')}")
