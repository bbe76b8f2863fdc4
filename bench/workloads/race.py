"""fannroute against pgvector's best plan, on one workload."""

import re
import time
from dataclasses import dataclass
from datetime import date

import numpy as np
from psycopg import postgres, pq, sql
from psycopg.types.json import Jsonb

from bench.cache import cached_json, digest
from bench.data.model import Workload
from bench.data.truth import Truth, load_truth
from bench.measure import Contender, Measurement, race
from bench.systems.client import WITHOUT_FANNROUTE, Client, Statement
from bench.systems.database import Database
from bench.systems.pgvector import hnsw_searches
from bench.tuning import HEADLINE_TARGET, Peer
from bench.workloads.queries import RECIPES, Filters
from bench.workloads.table import Table

TYPES = {int: "int4", str: "text", date: "date", dict: "jsonb"}
# The planner's own choice, and those that it might wrongly pass over.
EXACT_PLANS: tuple[dict[str, str], ...] = (
    {},
    {"enable_seqscan": "off", "enable_indexscan": "off"},
    {"enable_seqscan": "off", "enable_bitmapscan": "off", "enable_hashjoin": "off"},
    {"enable_indexscan": "off", "enable_bitmapscan": "off"},
)
QUERIES = 200
TRIAL_QUERIES = 30


@dataclass(frozen=True)
class Result:
    """One workload's measurements."""

    name: str
    # The FROM and WHERE clauses.
    rows: str
    truth: Truth
    ours: Measurement
    # With plan_cache_mode at its default, under which the server may plan every execution.
    ours_replanned: Measurement
    peer: Measurement
    our_plan: str
    exact_plan: str


class _FilterClient(Client):
    def __init__(self, database: Database, workload: Workload, filters: Filters):
        super().__init__(database, workload)
        self.source, self.condition = filters.source, filters.condition
        self._parameters = filters.parameters

    def filter(self, query: int) -> list[bytes]:
        encoded = []
        for value in self._parameters[query]:
            oid = postgres.types[TYPES[type(value)]].oid
            dumper = postgres.adapters.get_dumper_by_oid(oid, pq.Format.BINARY)(type(value))
            encoded.append(bytes(dumper.dump(value) or b""))
        return encoded

    def example(self, query: int) -> str:
        values = [str(self.workload.vectors[query].tolist()), *self._parameters[query]]
        return ", ".join(sql.quote(Jsonb(x) if isinstance(x, dict) else x) for x in values)


def _scan_of_items(statement: Statement) -> str:
    found = re.search(r"(FannRoute|Seq|Bitmap|Index)\b.* on items\b", statement.plan())
    assert found
    return found[1] if found[1] == "FannRoute" else f"{found[1]} Scan"


def _best_exact(client: Client, *, retune: bool) -> Statement:
    select = client.select(order=f"({client.distance}) + 0")
    plans = [Statement(client, select, WITHOUT_FANNROUTE | each, "Sort") for each in EXACT_PLANS]

    def choose() -> int:
        distinct = {plan.plan(): number for number, plan in enumerate(plans)}.values()
        queries = range(TRIAL_QUERIES)
        return min(distinct, key=lambda n: sum(answer.seconds for answer in plans[n](queries)))

    path = client.database.home / f"exact-{digest(client.workload.key, select)}.json"
    chosen: int = cached_json(path, choose, fresh=retune)
    return plans[chosen]


def run_workload(
    database: Database,
    table: Table,
    name: str,
    *,
    rounds: int,
    retune: bool,
    cpu_time: bool,
) -> Result:
    """Tune the peer unless that is cached, and then let both take turns."""
    recipe = RECIPES[name]
    filters = recipe.filters(table, np.random.default_rng(0), QUERIES)
    truth = load_truth(filters.workload(table, recipe.k))
    client = _FilterClient(database, truth.workload, filters)

    client.clock = database.cpu_seconds
    exact = _best_exact(client, retune=retune)
    tuned = Peer("pgvector", exact, hnsw_searches(client)).contenders(
        truth, QUERIES, database.home, retune=retune
    )
    if not cpu_time:
        client.clock = time.perf_counter

    # Which plan runs is the planner's choice, as it is for a user.
    generic = Statement(client, client.select(), {}, None)
    replanned = Statement(client, client.select(), {"plan_cache_mode": "auto"}, None)
    contenders = [
        *(
            Contender("fannroute", HEADLINE_TARGET, "", run, QUERIES)
            for run in (generic, replanned)
        ),
        next(each for each in tuned if each.headline),
    ]
    ours, ours_replanned, peer = race(contenders, truth, rounds)
    plans = _scan_of_items(generic), _scan_of_items(exact)
    rows = f"{filters.source} WHERE {filters.condition}"
    return Result(name, rows, truth, ours, ours_replanned, peer, *plans)
