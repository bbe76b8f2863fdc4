"""Measures the chosen systems on one data set."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from bench.data.model import Dataset, Integers, Predicate
from bench.data.truth import Truth
from bench.measure import Build, Measurement, pinned, race
from bench.sessions import Figure, measure_sessions
from bench.systems.database import Database, open_database
from bench.systems.fannroute import Fannroute
from bench.systems.libraries import Faiss, Hnswlib
from bench.systems.limit import Limit
from bench.systems.pgvector import PgvectorBest, PgvectorDefault
from bench.systems.system import Options, System
from bench.tuning import HEADLINE_TARGET

SQL_SYSTEMS: dict[str, Callable[[Database, Options], System]] = {
    "fannroute": Fannroute,
    "limit": Limit,
    "pgvector": PgvectorBest,
    "pgvector-default": PgvectorDefault,
}
LIBRARIES: dict[str, Callable[[Dataset, Options], System]] = {"faiss": Faiss, "hnswlib": Hnswlib}


@dataclass(frozen=True, eq=False)
class WorkloadResult:
    """All measurements of one predicate type on one set."""

    predicate: Predicate
    matches: Integers
    sample: int
    measurements: list[Measurement]

    def of(self, system: str) -> list[Measurement]:
        """Return a system's measurements, one per setting."""
        return [each for each in self.measurements if each.system == system]

    def headline(self, system: str) -> Measurement | None:
        """Return fannroute's measurement at target 0.95, or a peer's fastest that reached it."""
        found = [
            each
            for each in self.of(system)
            if each.headline or (system != "fannroute" and self.recall(each) >= HEADLINE_TARGET)
        ]
        return min(found, key=self.seconds, default=None)

    def seconds(self, measurement: Measurement) -> float:
        """Return the mean time of the queries that all systems ran."""
        return float(measurement.seconds[: self.sample].mean())

    def recall(self, measurement: Measurement) -> float:
        """Return the mean recall of the queries that all systems ran."""
        return float(measurement.recalls[: self.sample].mean())


@dataclass(frozen=True)
class SetResult:
    """All measurements on one set."""

    name: str
    shape: str
    server: str
    builds: list[Build]
    workloads: list[WorkloadResult]
    sessions: list[Figure]


def run_set(
    truths: Sequence[Truth],
    names: Sequence[str],
    options: Options,
    *,
    core: int,
    rounds: int,
    sessions: bool,
) -> SetResult:
    """Build and race the named systems on the workloads of one data set."""
    dataset = truths[0].workload.dataset
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        systems = [make(dataset, options) for name, make in LIBRARIES.items() if name in names]
        server, backends, figures = "", [], []
        if makers := [make for name, make in SQL_SYSTEMS.items() if name in names]:
            database = stack.enter_context(open_database(dataset, fresh=options.fresh))
            server, backends = database.versions(), [database.pid]
            systems += [make(database, options) for make in makers]
            database.warm()
            if sessions and "fannroute" in names:
                truth = next(
                    (each for each in truths if each.workload.predicate == "and"), truths[0]
                )
                figures = measure_sessions(
                    database, truth, options.sample, core=core, rounds=rounds
                )
        stack.enter_context(pinned(core, *backends))
        workloads = []
        for truth in truths:
            contenders = [each for system in systems for each in system.contenders(truth)]
            measured = race(contenders, truth, rounds)
            predicate = truth.workload.predicate
            workloads.append(WorkloadResult(predicate, truth.matches, options.sample, measured))
    builds = list(dict.fromkeys(build for system in systems for build in system.builds))
    return SetResult(dataset.name, dataset.shape, server, builds, workloads, figures)
