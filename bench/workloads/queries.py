"""The workloads. Each filter is written twice: in SQL, and as labels, which give the truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

import numpy as np
from numpy.random import Generator

from bench.data.model import Integers, LabelSets, Predicate, Workload
from bench.data.queries import make_workload
from bench.workloads.table import FIRST_DAY, REGIONS, WEEKS, Table

RANGE_WEEKS = (4, 13, 52, 260)

Parameter = int | str | date | dict[str, object]


@dataclass(frozen=True, eq=False)
class Filters:
    """A condition, its parameters from $2 on for each query, and the same as labels."""

    condition: str
    parameters: Sequence[Sequence[Parameter]]
    of_rows: LabelSets
    of_queries: LabelSets
    predicate: Predicate = "or"
    source: str = "items"

    def workload(self, table: Table, k: int) -> Workload:
        """Return the queries as the rest of the benchmark knows them."""
        dataset = replace(table.dataset, labels=self.of_rows)
        vectors = dataset.query_vectors[: len(self.of_queries)]
        return Workload(dataset, self.predicate, vectors, self.of_queries, k)


def _single(labels: Integers) -> LabelSets:
    return LabelSets(np.arange(len(labels) + 1), labels)


def _equal(condition: str, column: Integers, wanted: Integers) -> Filters:
    return Filters(condition, wanted[:, None].tolist(), _single(column), _single(wanted))


def _none(table: Table, _rng: Generator, count: int) -> Filters:
    return Filters("true", [[]] * count, table.dataset.labels, LabelSets.of([[]] * count), "and")


def _tenant(table: Table, rng: Generator, count: int) -> Filters:
    return _equal("tenant = $2", table.tenant, rng.choice(table.tenant, count))


def _category(table: Table, rng: Generator, count: int) -> Filters:
    wanted = rng.choice(table.category, count)
    names = [[table.label_names[label]] for label in wanted]
    return replace(_equal("category = $2", table.category, wanted), parameters=names)


def _dates(table: Table, rng: Generator, count: int) -> Filters:
    parameters: list[list[Parameter]] = []
    labels = []
    for category in rng.choice(table.category, count).tolist():
        length = int(rng.choice(RANGE_WEEKS))
        first = int(rng.integers(WEEKS - length, endpoint=True))
        days = (FIRST_DAY + timedelta(weeks=week) for week in (first, first + length))
        parameters.append([table.label_names[category], *days])
        labels.append(range(category * WEEKS + first, category * WEEKS + first + length))
    return Filters(
        "category = $2 AND published >= $3 AND published < $4",
        parameters,
        _single(table.category * WEEKS + table.day // 7),
        LabelSets.of(labels),
    )


def _json(table: Table, _rng: Generator, count: int) -> Filters:
    wanted = make_workload(table.dataset, "and", count, 0).filters
    patterns = [[table.meta(wanted[query])] for query in range(count)]
    return Filters("meta @> $2", patterns, table.dataset.labels, wanted, "and")


def _joined(table: Table, rng: Generator, count: int) -> Filters:
    filters = _equal("region = $2", table.region, rng.integers(REGIONS, size=count))
    return replace(filters, source="items JOIN tenants USING (tenant)")


def _unindexed(one_in: int, table: Table, rng: Generator, count: int) -> Filters:
    remainders = np.arange(len(table.tenant)) % one_in
    return _equal(f"id % {one_in} = $2", remainders, rng.integers(one_in, size=count))


@dataclass(frozen=True)
class Recipe:
    """How to make a workload, and the multiple of pgvector's speed that we aim for."""

    filters: Callable[[Table, Generator, int], Filters]
    goal: float
    k: int = 10


HELD, UNFILTERED, UNSEEN = 10, 2, 0.5

RECIPES = {
    "tenants": Recipe(_tenant, HELD),
    "dates": Recipe(_dates, HELD),
    "json": Recipe(_json, HELD),
    "join": Recipe(_joined, UNSEEN),
    "unindexed-50": Recipe(partial(_unindexed, 2), UNSEEN),
    "unindexed-1": Recipe(partial(_unindexed, 100), UNSEEN),
    "unindexed-0.01": Recipe(partial(_unindexed, 10_000), UNSEEN),
    "k-1": Recipe(_category, HELD, k=1),
    "k-100": Recipe(_category, HELD, k=100),
    "k-1000": Recipe(_category, HELD, k=1000),
    "unfiltered": Recipe(_none, UNFILTERED),
}
