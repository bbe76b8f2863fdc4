"""A large set in its cached cluster, with the true answers found while it was loaded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from bench.cache import Arrays, cached_arrays
from bench.data.model import Dataset, LabelSets, Workload
from bench.data.truth import Truth, distances
from bench.scale.sets import CHUNK_ROWS, LargeSet
from bench.systems.database import MEGABYTE, Database, open_cluster
from cluster import Settings

# Single precision rules out the rows that are this much beyond the k-th, squared.
SCREEN_MARGIN = 1.01
MOST_BUFFER_MEGABYTES = 8192


@dataclass(frozen=True, eq=False)
class LargeTruth(Truth):
    """Scores by ids alone, since the vectors are not kept, and random ones do not tie."""

    source: LargeSet

    def recall(self, query: int, ids: Sequence[int]) -> float:
        self._reject_wrong_rows(query, ids)
        return float(np.isin(self.answer(query), ids).mean())

    def _labels_of(self, rows: Sequence[int]) -> LabelSets:
        return self.source.labels_of(rows)


class _Answers:
    """The nearest matches of each query, among the chunks seen so far."""

    def __init__(self, workload: Workload):
        self._workload = workload
        self._distances = np.full((len(workload), workload.k), np.inf)
        self.nearest = np.full((len(workload), workload.k), -1, np.int64)
        self.matches = np.zeros(len(workload), np.int64)

    def add(self, chunk: Dataset, first_id: int) -> None:
        workload = replace(self._workload, dataset=chunk)
        products = workload.vectors @ chunk.vectors.T
        squares = np.einsum("ij,ij->i", chunk.vectors, chunk.vectors)
        for query, vector in enumerate(workload.vectors):
            rows = np.flatnonzero(workload.matching(query))
            self.matches[query] += len(rows)
            rough = squares[rows] - 2 * products[query, rows] + vector @ vector
            rows = rows[rough <= SCREEN_MARGIN * self._distances[query, -1] ** 2]
            if len(rows):
                exact = distances("l2", vector[None], chunk.vectors[rows])[0]
                known = np.concatenate([self._distances[query], exact])
                best = np.argsort(known, kind="stable")[: workload.k]
                self._distances[query] = known[best]
                self.nearest[query] = np.concatenate([self.nearest[query], first_id + rows])[best]


def _load(database: Database, source: LargeSet) -> Arrays:
    answers = [_Answers(workload) for workload in source.workloads]

    def chunks() -> Iterator[Dataset]:
        for number, chunk in enumerate(source.chunks()):
            for each in answers:
                each.add(chunk, number * CHUNK_ROWS)
            yield chunk

    database.load(chunks())
    database.execute("CHECKPOINT")
    return {
        "matches": np.stack([each.matches for each in answers]),
        "nearest": np.stack([each.nearest for each in answers]),
    }


def ample_buffers(source: LargeSet) -> Settings:
    """Room for the table and every index or, in the largest set, for our index."""
    copy = source.rows * (4 * source.dimensions + 256) // MEGABYTE
    return {"shared_buffers": f"{min(4 * copy, MOST_BUFFER_MEGABYTES)}MB"}


@contextmanager
def open_table(source: LargeSet, settings: Settings) -> Iterator[tuple[Database, list[Truth]]]:
    """Start the set's cluster, with whatever indexes it has, loading it if it is new."""
    # A table loaded in the transaction that made it then needs no WAL.
    minimal: Settings = {"wal_level": "minimal", "max_wal_senders": 0}
    new = {"shared_buffers": "128MB", **minimal}
    with open_cluster(source.head, new) as database:
        stored = cached_arrays(database.home / "truth.npz", lambda: _load(database, source))
    answers = zip(source.workloads, stored["matches"], stored["nearest"], strict=True)
    truths: list[Truth] = [LargeTruth(*each, source) for each in answers]
    with open_cluster(source.head, settings) as database:
        yield database, truths
