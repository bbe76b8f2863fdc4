"""Compares the table's index with the exact plan and with a fresh index, under one snapshot."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator

from bench.churn.stream import Stream
from bench.churn.table import INDEX, create_index
from bench.data.model import PREDICATES, Integers, Workload
from bench.data.truth import TOLERANCE, Truth, distances
from bench.errors import BenchError
from bench.systems.client import WITHOUT_FANNROUTE, Client, Statement
from bench.systems.database import Database

K = 10
ROUNDS = 3
ROUTED = "Custom Scan (FannRoute)"


@dataclass
class Score:
    """How one index answered."""

    size_bytes: int
    recalls: list[float] = field(default_factory=list)
    wrong: int = 0
    short: int = 0
    cpu_seconds: float = 0

    @property
    def recall(self) -> float:
        """The mean over the answers."""
        return float(np.mean(self.recalls))

    @property
    def microseconds(self) -> float:
        """The backend's CPU time per query, which leaves out waiting for a core."""
        return 1e6 * self.cpu_seconds / (ROUNDS * len(self.recalls))


@dataclass(frozen=True)
class Probe:
    """The table's own index and a fresh one, on the same rows and queries."""

    segments: int
    own: Score
    fresh: Score


def _cpu_seconds(database: Database, search: Statement, queries: range) -> float:
    schedstat = Path(f"/proc/{database.pid}/schedstat")
    before = int(schedstat.read_text().split()[0])
    search(queries)
    return (int(schedstat.read_text().split()[0]) - before) / 1e9


def _exact_answers(client: Client) -> Truth:
    search = Statement(client, client.select(), WITHOUT_FANNROUTE, "Sort")
    answers = [answer.ids for answer in search(range(len(client.workload)))]
    nearest = np.array([ids + [-1] * (K - len(ids)) for ids in answers])
    return Truth(client.workload, np.array([len(ids) for ids in answers]), nearest)


def _is_in_order(workload: Workload, query: int, ids: list[int]) -> bool:
    dataset = workload.dataset
    found = distances(dataset.metric, workload.vectors[query : query + 1], dataset.vectors[ids])[0]
    return bool(np.all(np.diff(found) >= -TOLERANCE * np.maximum(1, abs(found[1:]))))


def _judge(score: Score, search: Statement, truth: Truth, live: Integers) -> None:
    for query, answer in enumerate(search(range(len(truth.workload)))):
        ids = answer.ids
        right = np.isin(ids, live).all() and _is_in_order(truth.workload, query, ids)
        try:
            score.recalls.append(truth.recall(query, ids))
        except BenchError:
            score.recalls.append(0)
            right = False
        score.wrong += not right
        score.short += len(ids) < len(truth.answer(query))


def _compare(client: Client, scores: dict[str, Score], live: Integers) -> None:
    truth = _exact_answers(client)
    searches = {
        schema: Statement(client, client.select(), {"search_path": f"{schema}, public"}, ROUTED)
        for schema in scores
    }
    for schema, search in searches.items():
        _judge(scores[schema], search, truth, live)
    for _ in range(ROUNDS):
        for schema, search in searches.items():
            # A call with no queries costs what setting up does.
            setup = _cpu_seconds(client.database, search, range(0))
            spent = _cpu_seconds(client.database, search, range(len(client.workload)))
            scores[schema].cpu_seconds += spent - setup


def probe(database: Database, stream: Stream, rng: Generator, queries: int) -> Probe:
    """Run so many queries of each predicate type. Writers may go on meanwhile."""
    database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; RESET ALL; DEALLOCATE ALL")
    live = np.array(database.value("SELECT array_agg(id) FROM items"))
    segments = database.value("SELECT segments FROM fannroute.index_stats")
    database.execute("CREATE SCHEMA fresh; CREATE TABLE fresh.items AS TABLE items")
    create_index(database, "fresh.items")
    database.execute("ANALYZE fresh.items")
    scores = {
        schema: Score(database.value(f"SELECT pg_relation_size('{schema}.{INDEX}')"))
        for schema in ("public", "fresh")
    }
    for predicate in PREDICATES:
        _compare(Client(database, stream.workload(rng, live, predicate, queries, K)), scores, live)
    database.execute("ROLLBACK")
    return Probe(segments, scores["public"], scores["fresh"])
