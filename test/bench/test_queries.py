"""The query maker, and the filter evaluation that the libraries use."""

import numpy as np
import pytest

from bench.data import synthetic
from bench.data.model import PREDICATES, Predicate
from bench.data.queries import make_workload
from bench.data.truth import compute_truth, distances
from bench.systems.label_index import LabelIndex

DATASET = synthetic.clustered(np.random.default_rng(0), 1001, 8)


@pytest.mark.parametrize("predicate", PREDICATES)
def test_filters_have_the_papers_sizes_and_some_match(predicate: Predicate) -> None:
    workload = make_workload(DATASET, predicate, 200, 10)
    assert set(workload.filters.sizes) == set(range(2, 11) if predicate == "or" else (1, 2, 3))
    assert all(workload.matching(query).any() for query in range(len(workload)))
    assert workload.key == make_workload(DATASET, predicate, 200, 10).key


def test_queries_are_held_out() -> None:
    assert distances("l2", DATASET.query_vectors, DATASET.vectors).min() > 0.01


@pytest.mark.parametrize("predicate", PREDICATES)
def test_far_filters_exclude_the_querys_neighbourhood(predicate: Predicate) -> None:
    dataset = synthetic.far_matches(np.random.default_rng(0), 3000)
    workload = make_workload(dataset, predicate, 50, 1)
    to_all = distances("l2", workload.vectors, dataset.vectors)
    to_match = to_all[np.arange(50), compute_truth(workload).nearest[:, 0]]
    assert np.median((to_all < to_match[:, None]).sum(axis=1)) > 100


@pytest.mark.parametrize("predicate", PREDICATES)
def test_label_index_finds_the_matches(predicate: Predicate) -> None:
    workload = make_workload(DATASET, predicate, 50, 10)
    index = LabelIndex(workload)
    for query in range(len(workload)):
        assert index.mask(query).tolist() == workload.matching(query).tolist()
        assert index.rows(query).tolist() == np.flatnonzero(workload.matching(query)).tolist()
