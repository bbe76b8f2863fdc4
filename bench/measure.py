"""Timing, the same for every system."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from bench.data.model import Reals
from bench.data.truth import Truth

# Curve points are repeated only while that is cheap.
SPARE_SECONDS = 0.25
# More than a CPU's last-level cache.
EVICTION_BYTES = 2**27
WARM_UP_QUERIES = 40


@dataclass(frozen=True)
class Answer:
    """What one query returned, and how long it took."""

    ids: list[int]
    seconds: float


# Runs the queries that have the given numbers, one at a time.
Search = Callable[[Sequence[int]], list[Answer]]


@dataclass(frozen=True)
class Contender:
    """One system at one setting."""

    system: str
    # The recall it was set to reach, if it can be set.
    target: float | None
    setting: str
    search: Search
    # How many of the workload's queries it answers, from the first.
    queries: int
    headline: bool = True


@dataclass(frozen=True)
class Build:
    """What an index cost. CPU time, unlike elapsed time, does not depend on other work."""

    index: str
    cpu_seconds: float
    size_bytes: int


@dataclass(frozen=True, eq=False)
class Measurement:
    """A contender's time, recall and shortness, per query."""

    system: str
    target: float | None
    setting: str
    headline: bool
    seconds: Reals
    recalls: Reals
    short: int


@contextmanager
def pinned(core: int, *pids: int) -> Iterator[None]:
    """Keep this process and those given on one core: waking another costs more than a query."""
    allowed = os.sched_getaffinity(0)
    for pid in (0, *pids):
        os.sched_setaffinity(pid, {core})
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        os.sched_setaffinity(0, allowed)


def race(contenders: Sequence[Contender], truth: Truth, rounds: int) -> list[Measurement]:
    """Take turns, so that a slow spell hits all alike, and keep each query's median time."""
    passes: list[list[list[Answer]]] = [[] for _ in contenders]
    filler = np.zeros(EVICTION_BYTES, np.uint8)
    warm_up = range(len(truth.workload))[-WARM_UP_QUERIES:]
    for _ in range(rounds):
        for contender, done in zip(contenders, passes, strict=True):
            spent = sum(answer.seconds for answers in done for answer in answers)
            if contender.headline or spent * rounds <= SPARE_SECONDS * max(len(done), 1):
                # Otherwise the CPU would still hold these queries' rows from the previous turn.
                filler += 1
                contender.search(warm_up)
                done.append(contender.search(range(contender.queries)))
    return [_score(*pair, truth) for pair in zip(contenders, passes, strict=True)]


def _score(contender: Contender, passes: list[list[Answer]], truth: Truth) -> Measurement:
    answers = list(enumerate(passes[0]))
    return Measurement(
        contender.system,
        contender.target,
        contender.setting,
        contender.headline,
        seconds=np.median([[answer.seconds for answer in done] for done in passes], axis=0),
        recalls=np.array([truth.recall(query, answer.ids) for query, answer in answers]),
        short=sum(len(answer.ids) < len(truth.answer(query)) for query, answer in answers),
    )
