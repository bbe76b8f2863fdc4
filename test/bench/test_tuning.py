"""The tuner's pruning must not cost a peer its best plan."""

from collections.abc import Callable, Sequence

import numpy as np
import pytest

from bench.data import synthetic
from bench.data.queries import make_workload
from bench.data.truth import compute_truth
from bench.measure import Answer, Search
from bench.tuning import Switch, Tuner

QUERIES = 60
TRUTH = compute_truth(
    make_workload(synthetic.clustered(np.random.default_rng(0), 3000, 4), "or", QUERIES, 10)
)


def plan(cost: Callable[[int], float], found: int) -> Search:
    def search(queries: Sequence[int]) -> list[Answer]:
        return [Answer(TRUTH.answer(q)[:found].tolist(), cost(TRUTH.matches[q])) for q in queries]

    return search


EXACT = plan(float, 10)
SETTINGS = {
    "low": plan(lambda matches: 2e4 / matches, 8),
    "middle": plan(lambda matches: 1e5 / matches, 9),
    "high": plan(lambda matches: 2e6 / matches, 10),
}


def outcome(switch: Switch) -> tuple[float, float]:
    assert switch.setting
    searches = [EXACT if n <= switch.threshold else SETTINGS[switch.setting] for n in TRUTH.matches]
    answers = [search([query])[0] for query, search in enumerate(searches)]
    recalls = [TRUTH.recall(query, answer.ids) for query, answer in enumerate(answers)]
    return sum(answer.seconds for answer in answers), sum(recalls) / QUERIES


@pytest.mark.parametrize("target", [0.8, 0.9, 0.95, 0.99])
def test_tuner_equals_exhaustive_search(target: float) -> None:
    everything = [outcome(Switch(n, name)) for n in (0, *TRUTH.matches) for name in SETTINGS]
    seconds, recall = outcome(Tuner(EXACT, SETTINGS, TRUTH, QUERIES).rank(target)[0])
    assert recall >= target - 1e-9
    assert seconds == min(time for time, reached in everything if reached >= target - 1e-9)
