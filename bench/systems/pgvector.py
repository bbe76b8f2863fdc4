"""pgvector, with an HNSW index on the vectors and GIN and B-tree indexes on the labels."""

from time import perf_counter

from bench.data.truth import Truth
from bench.measure import Contender, Search
from bench.systems.client import WITHOUT_FANNROUTE, Client, Statement
from bench.systems.database import Database
from bench.systems.system import Options
from bench.tuning import Peer

EF_SEARCH = (3, 6, 12, 24, 40, 70, 120, 200, 350, 600, 1000)
# (ef_search, multiple of k). Once a scan iterates, fetching more rows and sorting them again
# raises recall where ef_search no longer does.
OVERFETCH = ((40, 2), (200, 2), (200, 5))
ITERATIVE_HNSW = {
    **WITHOUT_FANNROUTE,
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_sort": "off",
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.max_scan_tuples": 2**31 - 1,
    "hnsw.scan_mem_multiplier": 16,
}


def _gin_search(client: Client) -> Search:
    """Return the scan of `items_gin`, followed by a sort."""
    gin_only = {**WITHOUT_FANNROUTE, "enable_indexscan": "off", "enable_seqscan": "off"}
    return Statement(client, client.select(), gin_only, "items_gin")


def _btree_search(client: Client) -> Search:
    """Return the scan of `items_btree`, which finds equal arrays and skips their supersets."""
    btree_only = {**WITHOUT_FANNROUTE, "enable_bitmapscan": "off", "enable_seqscan": "off"}
    return Statement(
        client, client.select(order=f"({client.distance}) + 0"), btree_only, "items_btree"
    )


def exact_search(client: Client) -> Search:
    """Return the best exact plan for the workload's predicate."""
    return (_btree_search if client.workload.predicate == "equality" else _gin_search)(client)


def hnsw_searches(client: Client) -> dict[str, Search]:
    """Return the iterative scan of `items_hnsw` at each setting worth trying."""
    k, distance = client.workload.k, client.distance

    def hnsw(sql: str, ef_search: int) -> Search:
        settings = {**ITERATIVE_HNSW, "hnsw.ef_search": ef_search}
        return Statement(client, sql, settings, "items_hnsw")

    settings = {f"ef_search {ef}": hnsw(client.select(), ef) for ef in EF_SEARCH}
    for ef, multiple in OVERFETCH:
        # "+ 0" keeps the planner from trusting the relaxed order.
        sql = (
            f"SELECT id FROM (SELECT id, {distance} AS distance FROM {client.source}"
            f" WHERE {client.condition} ORDER BY distance LIMIT {multiple * k}) AS found"
            f" ORDER BY distance + 0 LIMIT {k}"
        )
        settings[f"ef_search {ef}, best of {multiple * k}"] = hnsw(sql, ef)
    return settings


def best_plans(client: Client, truth: Truth, sample: int, *, retune: bool) -> list[Contender]:
    """Return the best mix of the exact plan and HNSW for each target, tuned by CPU time."""
    variant = "B-tree" if truth.workload.predicate == "equality" else ""
    peer = Peer("pgvector", exact_search(client), hnsw_searches(client), variant)
    client.clock = client.database.cpu_seconds
    tuned = peer.contenders(truth, sample, client.database.home, retune=retune)
    client.clock = perf_counter
    return tuned


class _Indexed:
    def __init__(self, database: Database, options: Options):
        self.database, self.options = database, options
        hnsw = f"hnsw (embedding {database.operator_class})"
        self.builds = [
            database.build_once("pgvector GIN", "items_gin", "gin (labels)"),
            database.build_once("pgvector B-tree", "items_btree", "btree (labels)"),
            database.build_once("pgvector HNSW", "items_hnsw", hnsw),
        ]


class PgvectorBest(_Indexed):
    """GIN or B-tree + sort, or iterative HNSW, by a match count that it is told for free."""

    def contenders(self, truth: Truth) -> list[Contender]:
        client = Client(self.database, truth.workload)
        return best_plans(client, truth, self.options.sample, retune=self.options.retune)


class PgvectorDefault(_Indexed):
    """Whatever plan PostgreSQL picks, with no setting changed."""

    def contenders(self, truth: Truth) -> list[Contender]:
        client = Client(self.database, truth.workload)
        settings = {**WITHOUT_FANNROUTE, "plan_cache_mode": "auto"}
        search = Statement(client, client.select(), settings, "items")
        return [Contender("pgvector-default", None, "", search, self.options.sample, False)]
