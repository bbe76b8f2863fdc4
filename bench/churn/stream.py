"""An endless supply of rows that drifts, made from one data set.

The set is repeated in laps. Each lap permutes the coordinates and renumbers the labels, so it
has the set's structure in a new region of the space, under labels never seen before.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bench.data.model import Dataset, Integers, LabelSets, Predicate, Vectors, Workload
from bench.data.queries import make_workload

# Filters are drawn from this many of the live rows.
FILTER_SAMPLE = 5000


def _moved(vectors: Vectors, lap: int) -> Vectors:
    order = np.random.default_rng(lap).permutation(vectors.shape[-1])
    return vectors[..., order] if lap else vectors


class Stream:
    """`length` rows, whose ids are their positions; a lap has at most `lap_rows`."""

    def __init__(self, source: Dataset, length: int, lap_rows: int):
        self._cardinality = int(source.labels.values.max()) + 1
        lap_rows = min(lap_rows, len(source.vectors))
        vectors = np.empty((length, source.vectors.shape[1]), np.float32)
        sizes, values = [], []
        for lap, first in enumerate(range(0, length, lap_rows)):
            count = min(lap_rows, length - first)
            vectors[first : first + count] = _moved(source.vectors[:count], lap)
            sizes.append(source.labels.sizes[:count])
            own = source.labels.values[: source.labels.starts[count]]
            values.append(own + lap * self._cardinality)
        labels = LabelSets(np.cumsum(np.concatenate([[0], *sizes])), np.concatenate(values))
        self.dataset = replace(source, vectors=vectors, labels=labels)

    def head(self, rows: int) -> Dataset:
        """Return the first rows, to load."""
        return replace(self.dataset, vectors=self.dataset.vectors[:rows])

    def workload(
        self, rng: Generator, live: Integers, predicate: Predicate, count: int, k: int
    ) -> Workload:
        """Return queries that follow the live rows: each lies in the lap of its filter."""
        rows = rng.choice(live, FILTER_SAMPLE)
        sample = replace(
            self.dataset,
            vectors=self.dataset.vectors[rows],
            labels=self.dataset.labels.take(rows),
            query_vectors=rng.permutation(self.dataset.query_vectors),
        )
        drawn = make_workload(sample, predicate, count, k)
        laps = [rng.choice(drawn.filters[each]) // self._cardinality for each in range(len(drawn))]
        vectors = np.array([_moved(*pair) for pair in zip(drawn.vectors, laps, strict=True)])
        return replace(drawn, dataset=self.dataset, vectors=vectors)
