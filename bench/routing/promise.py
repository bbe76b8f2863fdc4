"""Does the router keep its promises? None of this depends on a quiet machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bench.cache import progress
from bench.data.model import PREDICATES, Reals
from bench.data.queries import make_workload
from bench.data.truth import Truth, load_truth
from bench.routing.sets import Subject
from bench.systems.client import Client, Statement
from bench.systems.database import Database

TARGETS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
LIMITS = (1, 10, 100)
QUERIES = 1000
OUR_SCAN = "Custom Scan (FannRoute)"


@dataclass(frozen=True, eq=False)
class Band:
    """The recalls of one set's queries in one band of selectivity, at one target and k."""

    name: str
    k: int
    target: float
    band: int
    recalls: Reals


def _recalls(database: Database, deepest: Truth, k: int) -> Reals:
    """Return a row of recalls for each target."""
    truth = Truth(replace(deepest.workload, k=k), deepest.matches, deepest.nearest[:, :k])
    client = Client(database, truth.workload)
    rows = []
    for target in TARGETS:
        search = Statement(client, client.select(), {"fannroute.recall_target": target}, OUR_SCAN)
        answers = search(range(len(client.workload)))
        rows.append([truth.recall(query, answer.ids) for query, answer in enumerate(answers)])
    return np.array(rows)


def check_promise(subject: Subject, *, fresh: bool) -> Iterator[Band]:
    """Run every predicate's queries through SQL, and group them as table B does."""
    dataset = subject.dataset
    truths = [load_truth(make_workload(dataset, each, QUERIES, max(LIMITS))) for each in PREDICATES]
    shares = np.concatenate([each.matches for each in truths]) / len(dataset.vectors)
    bands = np.floor(-np.log2(shares) / 2).astype(int)
    with subject.indexed(fresh=fresh) as database:
        progress(f"{dataset.name}: measuring recall")
        for k in LIMITS:
            recalls = np.hstack([_recalls(database, truth, k) for truth in truths])
            for target, row in zip(TARGETS, recalls, strict=True):
                for band in np.unique(bands):
                    yield Band(subject.name, k, target, int(band), row[bands == band])
