"""Does the router keep its promises? None of this depends on a quiet machine."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bench.cache import progress
from bench.data.model import PREDICATES, Reals
from bench.data.queries import make_workload
from bench.data.truth import load_truth
from bench.routing.sets import Subject
from bench.systems.client import Client, Statement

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


def _recalls(client: Client) -> tuple[Reals, Reals]:
    """Return each query's selectivity, and a row of recalls for each target."""
    truth = load_truth(client.workload)
    rows = []
    for target in TARGETS:
        search = Statement(client, client.select(), {"fannroute.recall_target": target}, OUR_SCAN)
        answers = search(range(len(client.workload)))
        rows.append([truth.recall(query, answer.ids) for query, answer in enumerate(answers)])
    return truth.matches / len(client.workload.dataset.vectors), np.array(rows)


def check_promise(subject: Subject, *, fresh: bool) -> Iterator[Band]:
    """Run every predicate's queries through SQL, and group them as table B does."""
    with subject.indexed(fresh=fresh) as database:
        progress(f"{subject.dataset.name}: measuring recall")
        for k in LIMITS:
            workloads = [make_workload(subject.dataset, each, QUERIES, k) for each in PREDICATES]
            shares, recalls = zip(*(_recalls(Client(database, w)) for w in workloads), strict=True)
            bands = np.floor(-np.log2(np.concatenate(shares)) / 2).astype(int)
            for target, row in zip(TARGETS, np.hstack(recalls), strict=True):
                for band in np.unique(bands):
                    yield Band(subject.name, k, target, int(band), row[bands == band])
