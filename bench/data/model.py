"""What the rest of the benchmark knows about data: rows, labels, queries."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bench.cache import digest

Vectors = NDArray[np.float32]
Integers = NDArray[np.int64]
Reals = NDArray[np.float64]
Metric = Literal["l2", "cosine", "ip"]
Predicate = Literal["equality", "and", "or"]

METRICS: tuple[Metric, ...] = ("l2", "cosine", "ip")
PREDICATES: tuple[Predicate, ...] = ("equality", "and", "or")


@dataclass(frozen=True, eq=False)
class LabelSets:
    """A sorted set of labels per row: row i has values[starts[i]:starts[i + 1]]."""

    starts: Integers
    values: Integers

    @classmethod
    def of(cls, rows: Iterable[Iterable[int]]) -> "LabelSets":
        """Sort each row's labels and drop its repeats."""
        sets = [sorted(set(row)) for row in rows]
        starts = np.cumsum([0, *map(len, sets)], dtype=np.int64)
        return cls(starts, np.fromiter(chain.from_iterable(sets), np.int64))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> Integers:
        return self.values[self.starts[row] : self.starts[row + 1]]

    def take(self, rows: Iterable[int]) -> "LabelSets":
        """Return the given rows, in that order."""
        return LabelSets.of(self[row].tolist() for row in rows)

    @cached_property
    def sizes(self) -> Integers:
        """The number of labels on each row."""
        return np.diff(self.starts)

    @cached_property
    def _postings(self) -> tuple[Integers, Integers]:
        order = np.argsort(self.values, kind="stable")
        return self.values[order], np.repeat(np.arange(len(self)), self.sizes)[order]

    def rows_with(self, label: int) -> Integers:
        """Return the rows that carry a label, ascending."""
        labels, rows = self._postings
        first, end = np.searchsorted(labels, [label, label + 1])
        return rows[first:end]

    def matching(self, predicate: Predicate, wanted: Integers) -> NDArray[np.bool_]:
        """Return, for each row, whether it passes the filter."""
        shared = np.zeros(len(self), np.int32)
        for label in wanted:
            shared[self.rows_with(label)] += 1
        if predicate == "or":
            return shared > 0
        passes: NDArray[np.bool_] = shared == len(wanted)
        if predicate == "equality":
            passes &= self.sizes == len(wanted)
        return passes


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to index, whose ids are their positions, and query vectors that are not among them."""

    name: str
    metric: Metric
    vectors: Vectors
    labels: LabelSets
    query_vectors: Vectors
    # Filters that came with the data; otherwise they are drawn.
    query_labels: LabelSets | None = None
    # Draw the filters from rows that lie far from the query vector.
    far_filters: bool = False

    @property
    def shape(self) -> str:
        """The size and the distance, for titles."""
        rows, width = self.vectors.shape
        return f"{rows:,} x {width:,}, {self.metric}"

    def cut_to(self, most: int) -> "Dataset":
        """Return the set with no more than so many rows; the same random ones on every call."""
        if len(self.vectors) <= most:
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self.vectors), most, replace=False))
        return replace(self, vectors=self.vectors[rows], labels=self.labels.take(rows))

    @cached_property
    def key(self) -> str:
        """The name under which indexes of exactly these rows are cached."""
        content = digest(self.metric, self.vectors, self.labels.starts, self.labels.values)
        return f"{self.name}-{content}"


@dataclass(frozen=True, eq=False)
class Workload:
    """Queries of one predicate type against one data set."""

    dataset: Dataset
    predicate: Predicate
    vectors: Vectors
    filters: LabelSets
    k: int

    def __len__(self) -> int:
        return len(self.vectors)

    def matching(self, query: int) -> NDArray[np.bool_]:
        """Return, for each row, whether it passes this query's filter."""
        return self.dataset.labels.matching(self.predicate, self.filters[query])

    @cached_property
    def key(self) -> str:
        """The name under which results for exactly these queries are cached."""
        content = digest(self.vectors, self.filters.starts, self.filters.values)
        return f"{self.dataset.key}-{self.predicate}-{self.k}-{content}"
