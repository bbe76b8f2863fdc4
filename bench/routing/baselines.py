"""What the router is compared with, worked out from each engine's time and recall per query."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPClassifier

from bench.data.model import Integers, Reals
from bench.engines import BASELINE
from bench.measure import Measurement
from bench.routing.promise import TARGETS
from bench.routing.sweep import ROUTERS, Sweep

# The paper gives each method one setting per workload. We take the least that has this recall.
SETTING_RECALL = 0.9


class Point(NamedTuple):
    """A workload's means."""

    recall: float
    seconds: float


def point(measurement: Measurement) -> Point:
    """Return a measurement's means."""
    return Point(float(measurement.recalls.mean()), float(measurement.seconds.mean()))


def engine_curves(sweep: Sweep) -> dict[str, list[Measurement]]:
    """Return the curves that are not a router's."""
    return {name: curve for name, curve in sweep.curves.items() if name not in ROUTERS}


def seconds_at(curve: Iterable[Measurement], recall: float) -> float:
    """Return the least time in which one effort, or a mix of two, reaches a recall."""
    points = [point(each) for each in curve]
    times = [high.seconds for high in points if high.recall >= recall]
    times += [
        float(np.interp(recall, [low.recall, high.recall], [low.seconds, high.seconds]))
        for low, high in pairwise(points)
        if low.recall < recall <= high.recall
    ]
    return min(times, default=np.inf)


def _matrices(routes: Sequence[Measurement]) -> tuple[Reals, Reals]:
    return np.array([each.recalls for each in routes]), np.array([each.seconds for each in routes])


def _chosen(routes: Sequence[Measurement], choices: Integers) -> Point:
    recalls, seconds = (each[choices, np.arange(len(choices))] for each in _matrices(routes))
    return Point(float(recalls.mean()), float(seconds.mean()))


def recall_oracle(sweep: Sweep) -> Point:
    """The paper's: the method with the best recall on each query, and of those the fastest."""
    routes = [
        next((each for each in curve if each.recalls.mean() >= SETTING_RECALL), curve[-1])
        for engine, curve in engine_curves(sweep).items()
        if engine != BASELINE
    ]
    recalls, seconds = _matrices(routes)
    return _chosen(routes, np.where(recalls == recalls.max(axis=0), seconds, np.inf).argmin(axis=0))


def speed_oracle(sweep: Sweep) -> list[Point]:
    """For each target, the fastest engine and effort that meets it on each query."""
    routes = [each for curve in engine_curves(sweep).values() for each in curve]
    recalls, seconds = _matrices(routes)
    return [
        _chosen(routes, np.where(recalls >= target, seconds, np.inf).argmin(axis=0))
        for target in TARGETS
    ]


def binary_planner(sweep: Sweep) -> list[Point]:
    """For each effort, a classifier's choice of pre- or post-filter, by two-fold validation."""
    pre = sweep.curves[BASELINE][0]
    logs = np.log(sweep.selectivities)[:, None]
    points = []
    for post in sweep.curves["postfilter"]:
        better = (post.seconds < pre.seconds) & (post.recalls >= SETTING_RECALL)
        network = MLPClassifier((64, 32), max_iter=100, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            choices = cross_val_predict(network, logs - logs.mean(), better, cv=KFold(2))
        points.append(_chosen([pre, post], choices.astype(np.int64)))
    return points
