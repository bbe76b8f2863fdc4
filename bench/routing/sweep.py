"""Times both routers at each target, and each engine at each effort, through SQL."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bench.cache import progress
from bench.data.model import PREDICATES, Predicate, Reals
from bench.data.queries import make_workload
from bench.data.truth import Truth, load_truth
from bench.engines import AMPLE_RECALL, BASELINE
from bench.measure import Contender, Measurement, pinned, race
from bench.routing.promise import OUR_SCAN, TARGETS
from bench.routing.records import K
from bench.routing.sets import Subject
from bench.systems.client import Client, Statement
from bench.tuning import HEADLINE_TARGET

ROUTERS = ("learned", "rule")
# Its curve is the one to beat, so it takes turns with the router, and has every effort.
FAVOURITE = "ivf"


@dataclass(frozen=True, eq=False)
class Sweep:
    """One workload."""

    name: str
    shape: str
    predicate: Predicate
    selectivities: Reals
    # By router or engine, in the order of the targets or efforts.
    curves: dict[str, list[Measurement]]
    # Per query, from EXPLAIN ANALYZE at the default target.
    chosen: list[str]
    matching_seconds: Reals
    routing_seconds: Reals


def _contender(client: Client, system: str, target: float, effort: int = 0) -> Contender:
    settings = {
        "fannroute.router" if system in ROUTERS else "fannroute.engine": system,
        "fannroute.recall_target": target,
        "fannroute.effort": effort,
    }
    search = Statement(client, client.select(), settings, OUR_SCAN)
    return Contender(system, target, str(effort), search, len(client.workload))


def _efforts(client: Client) -> dict[str, list[int]]:
    rows = client.database.connection.execute(
        "SELECT engine, array_agg(DISTINCT effort ORDER BY effort) FROM fannroute.benchmark"
        " GROUP BY engine"
    )
    return dict(rows.fetchall())


def _curves(client: Client, truth: Truth, rounds: int) -> dict[str, list[Measurement]]:
    efforts = _efforts(client)
    # The target also says how far the codes are trusted. A lax one is faster, but caps the recall.
    ladder = efforts.pop(FAVOURITE)
    rivals = [_contender(client, FAVOURITE, 0.9, effort) for effort in ladder]
    rivals.append(_contender(client, FAVOURITE, max(TARGETS), ladder[-1]))
    rivals += [_contender(client, "learned", target) for target in TARGETS]
    measured = race(rivals, truth, rounds)
    if efforts.keys() != {BASELINE}:
        measured += race([_contender(client, "rule", target) for target in TARGETS[::2]], truth, 1)
    for engine, ladder in efforts.items():
        for effort in ladder[::2]:
            measured += race([_contender(client, engine, 0.9, effort)], truth, 1)
            if measured[-1].recalls.mean() >= AMPLE_RECALL:
                break
    systems = dict.fromkeys(each.system for each in measured)
    return {system: [each for each in measured if each.system == system] for system in systems}


def sweep(subject: Subject, queries: int, rounds: int, core: int) -> Iterator[Sweep]:
    """Measure each of the subject's workloads."""
    dataset = subject.dataset
    with subject.indexed(fresh=False) as database, pinned(core, database.pid):
        progress(f"{dataset.name}: timing")
        for predicate in PREDICATES:
            truth = load_truth(make_workload(dataset, predicate, queries, K))
            client = Client(database, truth.workload)
            routed = Statement(
                client, client.select(), {"fannroute.recall_target": HEADLINE_TARGET}, OUR_SCAN
            )
            routed(range(queries))
            scans = [plan["Plans"][0] for plan in routed.explain(range(queries))]
            yield Sweep(
                subject.name,
                dataset.shape,
                predicate,
                truth.matches / len(dataset.vectors),
                _curves(client, truth, rounds),
                [scan["Engine"] for scan in scans],
                np.array([scan["Matching Time"] for scan in scans]) / 1000,
                np.array([scan["Routing Time"] for scan in scans]) / 1000,
            )
