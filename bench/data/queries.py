"""Filters for the query vectors, after section 6.1.3 of the routing paper.

Equality and AND name one to three labels, and OR more. Each is taken from the rows' own labels,
so no filter is without a match.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from bench.data.model import PREDICATES, Dataset, Integers, LabelSets, Predicate, Vectors, Workload
from bench.errors import BenchError

FEW_LABELS = 3
OR_LABELS = (2, 10)
# A far row is the farthest of this many.
FAR_DRAWS = 64


def make_workload(dataset: Dataset, predicate: Predicate, count: int, k: int) -> Workload:
    """Return up to `count` queries; the same ones on every call."""
    vectors = dataset.query_vectors[:count]
    if dataset.query_labels is not None:
        filters = dataset.query_labels.take(range(len(vectors)))
    elif not dataset.labels.sizes.any():
        raise BenchError(f"{dataset.name}: no row has a label to make filters from")
    else:
        rng = np.random.default_rng(PREDICATES.index(predicate))
        draw = {"equality": _equalities, "and": _conjunctions, "or": _disjunctions}[predicate]
        filters = LabelSets.of(labels.tolist() for labels in draw(rng, dataset, vectors))
    return Workload(dataset, predicate, vectors, filters, k)


def _labels_of_a_row(rng: Generator, dataset: Dataset, rows: Integers, query: Vectors) -> Integers:
    drawn = rng.choice(rows, FAR_DRAWS if dataset.far_filters else 1)
    return dataset.labels[drawn[np.linalg.norm(dataset.vectors[drawn] - query, axis=1).argmax()]]


def _equalities(rng: Generator, dataset: Dataset, queries: Vectors) -> Iterator[Integers]:
    sizes = dataset.labels.sizes
    most = max(FEW_LABELS, sizes[sizes > 0].min())
    rows = np.flatnonzero((sizes > 0) & (sizes <= most))
    for query in queries:
        yield _labels_of_a_row(rng, dataset, rows, query)


def _conjunctions(rng: Generator, dataset: Dataset, queries: Vectors) -> Iterator[Integers]:
    rows = np.flatnonzero(dataset.labels.sizes)
    for query in queries:
        labels = _labels_of_a_row(rng, dataset, rows, query)
        yield rng.permutation(labels)[: rng.integers(1, FEW_LABELS + 1)]


def _disjunctions(rng: Generator, dataset: Dataset, queries: Vectors) -> Iterator[Integers]:
    deepest = np.flatnonzero(dataset.labels.sizes == dataset.labels.sizes.max())
    labels, frequencies = np.unique(dataset.labels.values, return_counts=True)
    # Drawn by frequency alone, nearly every filter would be broad; uniformly, narrow.
    weightings = [frequencies**power / (frequencies**power).sum() for power in (0, 0.5, 1)]
    for query in queries:
        size = min(len(labels), int(rng.integers(*OR_LABELS, endpoint=True)))
        if dataset.far_filters:
            # Only each row's rarest label: a union of broad regions would surround the query.
            donors = [_labels_of_a_row(rng, dataset, deepest, query) for _ in range(size)]
            yield np.array([own[frequencies[labels.searchsorted(own)].argmin()] for own in donors])
        else:
            weights = weightings[rng.integers(len(weightings))]
            yield rng.choice(labels, size, replace=False, p=weights)
