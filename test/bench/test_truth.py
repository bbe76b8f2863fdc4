"""The brute force against plain Python, and the scoring of ties."""

import math
from dataclasses import replace

import numpy as np
import pytest

from bench.data import synthetic
from bench.data.model import METRICS, PREDICATES, Dataset, LabelSets, Metric, Predicate
from bench.data.queries import make_workload
from bench.data.truth import Truth, compute_truth
from bench.errors import BenchError


def distance(metric: Metric, left: list[float], right: list[float]) -> float:
    product = sum(x * y for x, y in zip(left, right, strict=True))
    cosine = 1 - product / math.hypot(*left) / math.hypot(*right)
    return {"l2": math.dist(left, right), "ip": -product, "cosine": cosine}[metric]


def passes(predicate: Predicate, own: set[int], wanted: set[int]) -> bool:
    return {"equality": own == wanted, "and": own >= wanted, "or": bool(own & wanted)}[predicate]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("predicate", PREDICATES)
def test_truth(metric: Metric, predicate: Predicate) -> None:
    dataset = replace(synthetic.clustered(np.random.default_rng(0), 1000, 4), metric=metric)
    workload = make_workload(dataset, predicate, 10, 10)
    truth = compute_truth(workload)
    for query, vector in enumerate(workload.vectors.tolist()):
        ranked = sorted(
            (distance(metric, vector, values), row)
            for row, values in enumerate(dataset.vectors.tolist())
            if passes(predicate, set(dataset.labels[row]), set(workload.filters[query]))
        )
        assert truth.matches[query] == len(ranked)
        assert truth.answer(query).tolist() == [row for _, row in ranked[:10]]


def on_a_line(k: int) -> Truth:
    """Rows 1 to 3 are tied, and row 5 fails the filter."""
    vectors = np.array([[1], [2], [-2], [2], [3], [0]], np.float32)
    labels = LabelSets.of([[1]] * 5 + [[2]])
    dataset = Dataset("line", "l2", vectors, labels, vectors[5:], LabelSets.of([[1]]))
    return compute_truth(make_workload(dataset, "and", 1, k))


@pytest.mark.parametrize(
    ("ids", "recall"),
    [([0, 1], 1), ([0, 2], 1), ([0, 3], 1), ([1, 2], 0.5), ([0, 4], 0.5), ([0], 0.5), ([], 0)],
)
def test_a_tie_stands_in_only_for_a_tie(ids: list[int], recall: float) -> None:
    assert on_a_line(2).recall(0, ids) == recall


def test_recall_with_fewer_matches_than_k() -> None:
    assert on_a_line(10).recall(0, [0, 1, 2, 3, 4]) == 1
    assert on_a_line(10).recall(0, [0, 1, 2, 3]) == 0.8


@pytest.mark.parametrize(("ids", "cause"), [([0, 5], "row 5 fails"), ([0, 0], "repeated")])
def test_wrong_rows_stop_the_run(ids: list[int], cause: str) -> None:
    with pytest.raises(BenchError, match=cause):
        on_a_line(2).recall(0, ids)
