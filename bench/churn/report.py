"""The results, as Markdown."""

from collections.abc import Mapping, Sequence

import numpy as np

from bench.churn.loaded import Loaded
from bench.churn.probe import Probe
from bench.churn.steady import Interval
from bench.data.model import Reals
from bench.report.tables import table

PROBE_HEADER = [
    *("segments", "wrong", "short", "recall", "fresh recall"),
    *("µs", "fresh µs", "x time", "MB", "x size"),
]
PROBE_NOTE = (
    "`fresh` is an index just built on a copy of the same rows, and the `x` columns are multiples\n"
    "of its figures. Times are the backend's CPU time per query. The recall target is the default."
)


def _probe_cells(probe: Probe) -> list[str]:
    own, fresh = probe.own, probe.fresh
    return [
        *map(str, (probe.segments, own.wrong, own.short)),
        *(f"{score.recall:.3f}" for score in (own, fresh)),
        *(f"{score.microseconds:,.0f}" for score in (own, fresh)),
        f"{own.microseconds / fresh.microseconds:.2f}",
        f"{own.size_bytes / 1e6:,.1f}",
        f"{own.size_bytes / fresh.size_bytes:.2f}",
    ]


def steady(intervals: Sequence[Interval]) -> str:
    """A row per interval."""
    rows = [
        [f"{each.minutes:.1f}", f"{each.writes:,}", str(each.vacuums), *_probe_cells(each.probe)]
        for each in intervals
    ]
    queries = len(intervals[0].probe.own.recalls)
    figures = table(["minute", "writes", "autovacuums", *PROBE_HEADER], rows, 0)
    return f"{figures}\n\nEach row is from {queries} queries.\n{PROBE_NOTE}"


def loaded(result: Loaded) -> str:
    """A row before autovacuum, and one after."""
    rows = [
        ["after the load", *_probe_cells(result.before)],
        [f"after autovacuum, {result.waited_seconds:.0f} s later", *_probe_cells(result.after)],
    ]
    return f"{table(['when', *PROBE_HEADER], rows, 1)}\n\n{PROBE_NOTE}"


def stalls(phases: Mapping[str, Reals]) -> str:
    """A row per phase that had inserts."""
    rows = [
        [name, f"{len(seconds):,}"]
        + [f"{1e3 * value:,.2f}" for value in np.quantile(seconds, [0.5, 0.99, 0.999, 1])]
        for name, seconds in phases.items()
        if len(seconds)
    ]
    figures = table(["phase", "inserts", "median ms", "p99 ms", "p99.9 ms", "worst ms"], rows, 1)
    return f"{figures}\n\nElapsed time at the client, a transaction per insert, with `fsync` off."
