"""The comparison of engines, as tables."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bench.data.model import Predicate
from bench.engines import BASELINE, Comparison
from bench.report.tables import NONE, table
from bench.tuning import HEADLINE_TARGET

# Shares of the rows that a filter matches.
NARROW = 0.005
BROAD = 0.05
BANDS = {
    f"under {NARROW:.1%}": (0, NARROW),
    f"{NARROW:.1%} to {BROAD:.0%}": (NARROW, BROAD),
    f"{BROAD:.0%} or more": (BROAD, np.inf),
}
# Fewer queries are no basis for naming a winner.
FEWEST_QUERIES = 5
# An engine that falls back more often is only prefilter under another name.
MOST_FALLBACKS = 0.5


@dataclass(frozen=True)
class Figures:
    """An engine's means over some queries, at the headline target."""

    engine: str
    queries: int
    seconds: float
    recall: float
    fell_back: float
    codes_scored: float

    @property
    def meets_target(self) -> bool:
        """Whether the recall is as asked, but for the rounding of its sum."""
        return self.recall >= HEADLINE_TARGET - 1e-9


def _figures(
    result: Comparison,
    engine: str,
    predicates: Iterable[Predicate],
    band: tuple[float, float] = (0, np.inf),
) -> Figures | None:
    """Return None if no query of these predicates is in the band."""
    parts = []
    for predicate in predicates:
        run, shares = result.runs[engine][predicate], result.selectivities[predicate]
        columns = run.headline.seconds, run.headline.recalls, run.fell_back, run.codes_scored
        parts.append(np.column_stack(columns)[(band[0] <= shares) & (shares < band[1])])
    rows = np.concatenate(parts)
    return Figures(engine, len(rows), *rows.mean(axis=0)) if len(rows) else None


def _recall(figures: Figures) -> str:
    return f"{'' if figures.meets_target else '!'}{figures.recall:.3f}"


def speeds(result: Comparison) -> str:
    """Each engine's cost to build, and its speed and recall per predicate."""
    rows = []
    for engine, build in result.builds.items():
        row = [engine, f"{build.cpu_seconds:,.1f}", f"{build.size_bytes / 1e6:,.1f}"]
        for predicate in result.selectivities:
            own = _figures(result, engine, [predicate])
            row += [f"{1 / own.seconds:,.0f}", _recall(own)] if own else [NONE, NONE]
        rows.append(row)
    header = [
        title for predicate in result.selectivities for title in (f"{predicate} QPS", "recall")
    ]
    return table(["engine", "build CPU s", "MB", *header], rows, 1)


def own_work(result: Comparison) -> str:
    """How often each engine fell back, and how it fares on the broad filters."""
    predicates, band = list(result.selectivities), (BROAD, np.inf)
    baseline = _figures(result, BASELINE, predicates, band)
    rows = []
    for engine in result.runs:
        overall = _figures(result, engine, predicates)
        row = [engine, f"{overall.fell_back:.1%}" if overall else NONE]
        if baseline and (broad := _figures(result, engine, predicates, band)):
            row += [f"{broad.fell_back:.1%}", f"{1 / broad.seconds:,.0f}"]
            row += [f"{baseline.seconds / broad.seconds:.2f}", _recall(broad)]
            row += [f"{broad.codes_scored:,.0f}"]
        rows.append(row)
    header = ["broad: fell back", "QPS", f"x {BASELINE}", "recall", "8-bit codes"]
    return table(["engine", "fell back", *(header if baseline else [])], rows, 1)


def _podium(result: Comparison, predicate: Predicate, band: tuple[float, float]) -> Iterator[str]:
    """The number of queries and the three fastest engines, if there are queries enough."""
    baseline = _figures(result, BASELINE, [predicate], band)
    if baseline is None or baseline.queries < FEWEST_QUERIES:
        return
    entrants = (_figures(result, engine, [predicate], band) for engine in result.runs)
    ranked = sorted(
        (own for own in entrants if own and own.meets_target and own.fell_back <= MOST_FALLBACKS),
        key=lambda own: own.seconds,
    )
    places = [f"{own.engine} {baseline.seconds / own.seconds:.2f}" for own in ranked]
    yield from [*places, NONE, NONE, NONE][:3]
    yield str(baseline.queries)


def winners(result: Comparison) -> str:
    """The fastest engines for each predicate and selectivity."""
    rows = [
        [predicate, name, *cells]
        for predicate in result.selectivities
        for name, band in {"any": (0, np.inf), **BANDS}.items()
        if (cells := list(_podium(result, predicate, band)))
    ]
    return table(["predicate", "rows matched", "fastest", "second", "third", "queries"], rows, 5)
