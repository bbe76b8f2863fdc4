"""The true answers, by brute force in double precision, and recall against them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.cache import Arrays, cache_path, cached_arrays, progress
from bench.data.model import Integers, LabelSets, Metric, Reals, Vectors, Workload
from bench.errors import BenchError

# Distances this close are tied: the systems compute them in single precision.
TOLERANCE = 2e-6
BLOCK_DISTANCES = 20_000_000


def distances(metric: Metric, queries: Vectors | Reals, rows: Vectors | Reals) -> Reals:
    """Return a row of distances per query, as pgvector's operators define them."""
    left, right = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    products: Reals = left @ right.T
    if metric == "ip":
        return -products
    left_squares = np.einsum("ij,ij->i", left, left)[:, None]
    right_squares = np.einsum("ij,ij->i", right, right)
    if metric == "cosine":
        return np.asarray(1 - products / np.sqrt(left_squares * right_squares))
    return np.asarray(np.sqrt(np.maximum(left_squares + right_squares - 2 * products, 0)))


@dataclass(frozen=True, eq=False)
class Truth:
    """Per query, the number of matching rows and the ids of the nearest k, padded with -1."""

    workload: Workload
    matches: Integers
    nearest: Integers

    def answer(self, query: int) -> Integers:
        """Return the true ids, nearest first."""
        return self.nearest[query, : self.matches[query]]

    def recall(self, query: int, ids: Sequence[int]) -> float:
        """Score an answer; a row tied with the last true one may stand in for any such row."""
        self._reject_wrong_rows(query, ids)
        true_ids = self.answer(query)
        if set(ids) == set(true_ids.tolist()):
            return 1.0
        dataset, vector = self.workload.dataset, self.workload.vectors[query : query + 1]
        true = distances(dataset.metric, vector, dataset.vectors[true_ids])[0]
        found = distances(dataset.metric, vector, dataset.vectors[list(ids)])[0]
        last = true.max()
        slack = TOLERANCE * (1 if dataset.metric == "cosine" else abs(last))
        nearer = np.sum(found < last - slack)
        tied = min(np.sum(abs(found - last) <= slack), np.sum(true >= last - slack))
        return float((nearer + tied) / len(true))

    def _labels_of(self, rows: Sequence[int]) -> LabelSets:
        return self.workload.dataset.labels.take(rows)

    def _reject_wrong_rows(self, query: int, ids: Sequence[int]) -> None:
        workload = self.workload
        where = f"{workload.dataset.name}, {workload.predicate}, query {query}"
        if len(set(ids)) != len(ids) or len(ids) > workload.k:
            raise BenchError(f"{where}: repeated or surplus rows in {list(ids)}")
        if strangers := list(set(ids) - set(self.answer(query).tolist())):
            passes = self._labels_of(strangers).matching(
                workload.predicate, workload.filters[query]
            )
            if not passes.all():
                raise BenchError(f"{where}: row {strangers[passes.argmin()]} fails the filter")


def compute_truth(workload: Workload) -> Truth:
    """Compare every query with every row."""
    dataset, k = workload.dataset, workload.k
    rows = dataset.vectors.astype(np.float64)
    matches = np.zeros(len(workload), np.int64)
    nearest = np.full((len(workload), k), -1, np.int64)
    step = max(1, BLOCK_DISTANCES // len(rows))
    for first in range(0, len(workload), step):
        block = distances(dataset.metric, workload.vectors[first : first + step], rows)
        for query, to_all in enumerate(block, first):
            ids = np.flatnonzero(workload.matching(query))
            matches[query] = len(ids)
            if len(ids) > k:
                ids = ids[np.argpartition(to_all[ids], k)[:k]]
            nearest[query, : len(ids)] = ids[np.argsort(to_all[ids], kind="stable")]
    return Truth(workload, matches, nearest)


def load_truth(workload: Workload) -> Truth:
    """Return the truth, from the cache if it is there."""

    def make() -> Arrays:
        progress(f"{workload.dataset.name}, {workload.predicate}: finding the true answers")
        truth = compute_truth(workload)
        return {"matches": truth.matches, "nearest": truth.nearest}

    return Truth(workload, **cached_arrays(cache_path("truth", f"{workload.key}.npz"), make))
