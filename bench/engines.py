"""Compares fannroute's engines on one data set, each in an index of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.data.model import Integers, Predicate, Reals
from bench.data.truth import Truth
from bench.errors import BenchError
from bench.measure import Build, Contender, Measurement, pinned, race
from bench.systems.client import Client, Statement
from bench.systems.database import Database, open_database
from bench.systems.system import Options
from bench.tuning import HEADLINE_TARGET

ALL = "all"
BASELINE = "prefilter"
INDEX = "items_engine"
# A curve ends here: the greater efforts would take the most time, and show nothing.
AMPLE_RECALL = 0.997


@dataclass(frozen=True, eq=False)
class Run:
    """One engine, forced, on one workload."""

    curve: list[Measurement]
    # The rest is per query, at the headline target.
    headline: Measurement
    fell_back: NDArray[np.bool_]
    codes_scored: Integers


@dataclass(frozen=True, eq=False)
class Comparison:
    """All engines on one set."""

    name: str
    shape: str
    server: str
    # The share of the rows that each query matches.
    selectivities: dict[Predicate, Reals]
    builds: dict[str, Build]
    runs: dict[str, dict[Predicate, Run]]


def _engines(database: Database, wanted: Sequence[str]) -> list[str]:
    """Return the baseline, and then the other engines wanted."""
    known = database.value(
        "SELECT array_agg(substr(amname, 6) ORDER BY oid) FROM pg_am WHERE amname ^@ 'fann_'"
    )
    for name in wanted:
        if name not in (*known, ALL):
            raise BenchError(f"{name!r} is not one of {', '.join(known)}")
    return list(dict.fromkeys([BASELINE, *(known if ALL in wanted else wanted)]))


def _efforts(database: Database, engine: str) -> list[int]:
    """Return the efforts that calibration tried, ascending."""
    tried = database.connection.execute(
        "SELECT DISTINCT effort FROM fannroute.benchmark"
        " WHERE index_name = %s::regclass AND engine = %s AND effort > 0 ORDER BY effort",
        (INDEX, engine),
    )
    return [effort for (effort,) in tried]


def _run(client: Client, engine: str, truth: Truth, options: Options, rounds: int) -> Run:
    def forced(effort: int) -> Statement:
        settings = {
            "fannroute.engine": engine,
            "fannroute.effort": effort,
            "fannroute.recall_target": HEADLINE_TARGET,
            **options.settings,
        }
        return Statement(client, client.select(), settings, "Custom Scan (FannRoute)")

    def timed(effort: int) -> Measurement:
        contender = Contender(
            engine, HEADLINE_TARGET, "", forced(effort), options.sample, headline=effort == 0
        )
        return race([contender], truth, rounds)[0]

    # This goes first, so that no timed query has to fill the backend's caches.
    scans = [plan["Plans"][0] for plan in forced(0).explain(range(options.sample))]
    curve = []
    for effort in _efforts(client.database, engine):
        curve.append(timed(effort))
        if curve[-1].recalls.mean() >= AMPLE_RECALL:
            break
    return Run(
        curve,
        timed(0),
        fell_back=np.array([scan["Fell Back"] for scan in scans]),
        codes_scored=np.array([scan["8-bit Codes Scored"] for scan in scans]),
    )


def compare_engines(
    truths: Sequence[Truth], options: Options, *, core: int, rounds: int
) -> Comparison:
    """Build and measure the engines one after another, each index replacing the last."""
    dataset = truths[0].workload.dataset
    suffix = f" WITH ({', '.join(options.index_options)})" if options.index_options else ""
    builds, runs = {}, {}
    with open_database(dataset, fresh=options.fresh) as database:
        database.execute("CREATE EXTENSION fannroute")
        server = database.versions()
        clients = [Client(database, truth.workload) for truth in truths]
        for engine in _engines(database, options.engines):
            definition = f"fann_{engine} (embedding {database.operator_class}, labels){suffix}"
            builds[engine] = database.build(f"fann_{engine}{suffix}", INDEX, definition)
            database.warm()
            with pinned(core, database.pid):
                runs[engine] = {
                    truth.workload.predicate: _run(client, engine, truth, options, rounds)
                    for client, truth in zip(clients, truths, strict=True)
                }
    selectivities = {
        truth.workload.predicate: truth.matches[: options.sample] / len(dataset.vectors)
        for truth in truths
    }
    return Comparison(dataset.name, dataset.shape, server, selectivities, builds, runs)
