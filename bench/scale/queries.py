"""Queries' speed, and the pages that they read when the indexes do not fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.cache import progress
from bench.data.truth import Truth
from bench.measure import Contender, Measurement, pinned, race
from bench.scale.builds import has_index, require_our_index
from bench.scale.sets import LargeSet
from bench.scale.table import ample_buffers, open_table
from bench.systems.client import Client, Statement
from bench.systems.database import Database
from bench.systems.pgvector import best_plans, exact_search
from bench.tuning import HEADLINE_TARGET

TARGETS = (0.9, HEADLINE_TARGET)
ROUNDS = 3
# How many of the queries, from the first, pgvector's best plan runs; and its exact one alone.
SAMPLE = 200
EXACT_SAMPLE = 20
EXACT = "pgvector, exact"
SMALL_BUFFERS = "128MB"


@dataclass(frozen=True)
class Speed:
    """One system at one target. `lead` is our QPS as a multiple of its own, on its queries."""

    predicate: str
    system: str
    setting: str
    target: float
    queries: int
    recall: float
    qps: float
    p99_seconds: float
    lead: float | None


@dataclass(frozen=True)
class Reads:
    """What one system reads into shared buffers, per query."""

    predicate: str
    system: str
    index_bytes: int
    index_pages: float
    heap_pages: float
    calls: float


def _ours(client: Client, target: float) -> Contender:
    settings = {"fannroute.recall_target": target}
    search = Statement(client, client.select(), settings, "Custom Scan (FannRoute)")
    return Contender("fannroute", target, "", search, len(client.workload))


def _best_plans(client: Client, truth: Truth) -> list[Contender]:
    """pgvector, tuned to each target, if it has its HNSW index."""
    if not has_index(client.database, "hnsw"):
        return []
    tuned = best_plans(client, truth, SAMPLE, retune=False)
    return [replace(each, headline=True) for each in tuned if each.target in TARGETS]


def _warm(database: Database) -> None:
    fits = "pg_total_relation_size('items') < pg_size_bytes(current_setting('shared_buffers'))"
    if database.value(f"SELECT {fits}"):
        database.warm()
    else:
        database.execute("SELECT pg_prewarm('items_fannroute')")


def tune_peer(source: LargeSet) -> None:
    """Find pgvector's best plans now, so that the timed stage need not."""
    with open_table(source, ample_buffers(source)) as (database, truths):
        if has_index(database, "hnsw"):
            _warm(database)
            for truth in truths:
                _best_plans(Client(database, truth.workload), truth)


def _speeds(predicate: str, measured: Sequence[Measurement]) -> Iterator[Speed]:
    def speed(each: Measurement, target: float, lead: float | None) -> Speed:
        seconds = each.seconds
        figures = float(each.recalls.mean()), 1 / seconds.mean(), float(np.percentile(seconds, 99))
        return Speed(predicate, each.system, each.setting, target, len(seconds), *figures, lead)

    for target in TARGETS:
        ours = next(
            each for each in measured if (each.system, each.target) == ("fannroute", target)
        )
        yield speed(ours, target, None)
        rivals = [each for each in measured if each.system != "fannroute"]
        rivals = [each for each in rivals if (each.target or 1) >= target]
        if best := min(rivals, key=lambda each: each.seconds.mean(), default=None):
            yield speed(best, target, best.seconds.sum() / ours.seconds[: len(best.seconds)].sum())


def time_queries(source: LargeSet, core: int) -> list[Speed]:
    """Race our index against pgvector's best plan or, without HNSW, its exact one."""
    progress(f"{source.name}: timing queries")
    speeds: list[Speed] = []
    with open_table(source, ample_buffers(source)) as (database, truths):
        require_our_index(database)
        _warm(database)
        with pinned(core, database.pid):
            for truth in truths:
                client = Client(database, truth.workload)
                rivals = _best_plans(client, truth)
                measured = race(
                    [*(_ours(client, each) for each in TARGETS), *rivals], truth, ROUNDS
                )
                if not rivals and has_index(database, "gin"):
                    measured.append(_time_exact(client, truth))
                speeds += _speeds(truth.workload.predicate, measured)
    return speeds


def _time_exact(client: Client, truth: Truth) -> Measurement:
    """These take too long for `race` and its warm-up queries, so each runs once."""
    search, queries = exact_search(client), range(EXACT_SAMPLE)
    answers = search(queries)
    seconds = np.array([answer.seconds for answer in answers])
    recalls = np.array([truth.recall(query, answers[query].ids) for query in queries])
    return Measurement(EXACT, None, "", headline=True, seconds=seconds, recalls=recalls, short=0)


def _reads_so_far(database: Database) -> list[int]:
    database.execute("SELECT pg_stat_force_next_flush()")
    counts = database.value("""
        SELECT ARRAY[idx_blks_read, heap_blks_read + toast_blks_read + tidx_blks_read,
                     (SELECT sum(reads) FROM pg_stat_io WHERE object = 'relation')::bigint]
        FROM pg_statio_user_tables WHERE relname = 'items'""")
    return list(counts)


def count_reads(source: LargeSet) -> list[Reads]:
    """Run the sample at the headline target, once as many others have filled the buffers."""
    progress(f"{source.name}: counting pages read")
    results = []
    with open_table(source, {"shared_buffers": SMALL_BUFFERS}) as (database, truths):
        require_our_index(database)
        for truth in truths:
            client = Client(database, truth.workload)
            rivals = [each for each in _best_plans(client, truth) if each.target == HEADLINE_TARGET]
            for each in (_ours(client, HEADLINE_TARGET), *rivals):
                each.search(range(SAMPLE, 2 * SAMPLE))
                before = _reads_so_far(database)
                each.search(range(SAMPLE))
                means = (np.subtract(_reads_so_far(database), before) / SAMPLE).tolist()
                methods = ("fannroute",) if each.system == "fannroute" else ("gin", "hnsw")
                size = sum(database.value(f"SELECT pg_relation_size('items_{m}')") for m in methods)
                results.append(Reads(truth.workload.predicate, each.system, size, *means))
    return results
