"""A peer at its best: the fastest pair of a switch threshold and a search setting.

Queries with few matches go to an exact scan, and the rest to an approximate search. So the exact
scan is timed from the fewest matches up and each setting from the most down, always extending
whichever has cost least so far. One that alone costs more than the best mix, or has lost too much
recall, cannot win and is dropped. The slow queries of a plan are thus never run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bench.cache import cached_json, digest, progress
from bench.data.truth import Truth
from bench.measure import Answer, Contender, Search

HEADLINE_TARGET = 0.95
PEER_TARGETS = (0.9, HEADLINE_TARGET, 0.99)
STEP = 2
# A setting this much slower than the exact scan over its last few queries has met the threshold.
HOPELESS_RATIO = 3
HOPELESS_QUERIES = 6
# Trials are noisy, so for the headline the best few switches are timed again in full.
FINALISTS = 4
FINAL_ROUNDS = 2


@dataclass(frozen=True)
class Switch:
    """Use `setting` for queries with more than `threshold` matches; with None, for no query."""

    threshold: int
    setting: str | None

    def __str__(self) -> str:
        return f"{self.setting} above {self.threshold:,} matches" if self.setting else "exact"


class _Trial:
    """Running totals of one plan's time and lost recall, over a prefix of `order`."""

    def __init__(self, search: Search, order: list[int], truth: Truth):
        self._search, self._order, self._truth = search, order, truth
        self.seconds, self.lost = [0.0], [0.0]

    def __len__(self) -> int:
        return len(self.seconds) - 1

    def extend(self) -> None:
        queries = self._order[len(self) : len(self) + STEP]
        for query, answer in zip(queries, self._search(queries), strict=True):
            self.seconds.append(self.seconds[-1] + answer.seconds)
            self.lost.append(self.lost[-1] + 1 - self._truth.recall(query, answer.ids))


class Tuner:
    """Finds the best switch for the first `sample` queries; trials are shared between targets."""

    def __init__(self, exact: Search, settings: Mapping[str, Search], truth: Truth, sample: int):
        order = np.argsort(truth.matches[:sample], kind="stable").tolist()
        self._size = len(order)
        # Entry i is the threshold that sends the first i queries to the exact scan.
        self._thresholds = [0, *truth.matches[order].tolist()]
        self._exact = _Trial(exact, order, truth)
        self._trials = {name: _Trial(run, order[::-1], truth) for name, run in settings.items()}

    def rank(self, target: float) -> list[Switch]:
        """Return each setting's best switch with a mean recall of `target`, fastest first."""
        allowance = (1 - target) * self._size + 1e-9
        while True:
            known = self._known_switches(allowance)
            seconds = min(known.values(), default=np.inf)
            hopeful = [
                trial
                for trial in self._trials.values()
                if trial.lost[-1] <= allowance and not self._is_hopeless(trial)
            ]
            unfinished = [
                trial
                for trial in (self._exact, *hopeful)
                if len(trial) < self._size and trial.seconds[-1] < seconds
            ]
            if not unfinished:
                return sorted(known, key=known.__getitem__)
            min(unfinished, key=lambda trial: trial.seconds[-1]).extend()

    def _known_switches(self, allowance: float) -> dict[Switch, float]:
        size, exact, thresholds = self._size, self._exact, self._thresholds
        known = {Switch(0, None): exact.seconds[-1]} if len(exact) == size else {}
        for name, trial in self._trials.items():
            mixes = [
                (exact.seconds[split] + trial.seconds[size - split], thresholds[split])
                for split in range(size - len(trial), min(len(exact) + 1, size))
                if thresholds[split] < thresholds[split + 1]
                and trial.lost[size - split] <= allowance
            ]
            if mixes:
                seconds, threshold = min(mixes)
                known[Switch(threshold, name)] = seconds
        return known

    def _is_hopeless(self, trial: _Trial) -> bool:
        first = self._size - len(trial)
        end = first + HOPELESS_QUERIES
        if len(trial) < HOPELESS_QUERIES or end > len(self._exact):
            return False
        recent = trial.seconds[-1] - trial.seconds[-1 - HOPELESS_QUERIES]
        return recent > HOPELESS_RATIO * (self._exact.seconds[end] - self._exact.seconds[first])


@dataclass(frozen=True)
class Peer:
    """A system's plans for one workload."""

    system: str
    exact: Search
    settings: Mapping[str, Search]
    # Tells apart the tunings of peers that differ only in their exact plan.
    variant: str = ""

    def contenders(self, truth: Truth, sample: int, home: Path, *, retune: bool) -> list[Contender]:
        """Return the peer tuned to each target. The choices are cached in `home`; no time is."""
        workload = truth.workload

        def tune() -> list[dict[str, object]]:
            progress(f"{workload.dataset.name}, {workload.predicate}: tuning {self.system}")
            return [asdict(switch) for switch in self._tune(truth, sample)]

        key = digest(
            workload.key, str((self.system + self.variant, sample, PEER_TARGETS)), *self.settings
        )
        stored = cached_json(home / f"tuning-{key}.json", tune, fresh=retune)
        targets: dict[Switch, float] = {}
        for target, fields in zip(PEER_TARGETS, stored, strict=True):
            # One switch may serve several targets; it runs once, as the headline if it is that.
            if targets.get(Switch(**fields)) != HEADLINE_TARGET:
                targets[Switch(**fields)] = target
        return [
            Contender(
                self.system,
                target,
                str(switch),
                self._switched(switch, truth),
                sample,
                headline=target == HEADLINE_TARGET,
            )
            for switch, target in targets.items()
        ]

    def _tune(self, truth: Truth, sample: int) -> list[Switch]:
        tuner = Tuner(self.exact, self.settings, truth, sample)
        ranked = {target: tuner.rank(target) for target in PEER_TARGETS}
        finalists = ranked[HEADLINE_TARGET][:FINALISTS]
        if len(finalists) > 1:
            searches = [self._switched(switch, truth) for switch in finalists]
            seconds = [
                [[answer.seconds for answer in search(range(sample))] for search in searches]
                for _ in range(FINAL_ROUNDS)
            ]
            ranked[HEADLINE_TARGET] = [finalists[np.min(seconds, axis=0).sum(axis=1).argmin()]]
        return [switches[0] for switches in ranked.values()]

    def _switched(self, switch: Switch, truth: Truth) -> Search:
        if switch.setting is None:
            return self.exact
        approximate = self.settings[switch.setting]

        def search(queries: Sequence[int]) -> list[Answer]:
            few = [query for query in queries if truth.matches[query] <= switch.threshold]
            many = [query for query in queries if truth.matches[query] > switch.threshold]
            answers = dict(zip(few + many, self.exact(few) + approximate(many), strict=True))
            return [answers[query] for query in queries]

        return search
