"""The results as tables, which read as well in a terminal as in Markdown."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean

import numpy as np

from bench.measure import Build, Measurement
from bench.runner import LIBRARIES, SetResult, WorkloadResult

BAND_BASE = 4
NONE = "-"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    """Lay out a table, leaving out empty columns; figures follow the text columns."""
    columns = []
    for number, cells in enumerate(zip(header, *rows, strict=True)):
        if any(cell not in (NONE, "") for cell in cells[1:]):
            width, is_text = max(3, *map(len, cells)), number < text_columns
            padded = [cell.ljust(width) if is_text else cell.rjust(width) for cell in cells]
            columns.append([padded[0], "-" * (width - 1) + ("-" if is_text else ":"), *padded[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _figure(value: float | None, pattern: str) -> str:
    return NONE if value is None else pattern.format(value)


def _headline_times(result: WorkloadResult) -> list[float | None]:
    """Microseconds for fannroute, pgvector, the better library and the limit."""

    def best(*systems: str) -> float | None:
        found = [each for system in systems if (each := result.headline(system))]
        return min((1e6 * result.seconds(each) for each in found), default=None)

    return [best("fannroute"), best("pgvector"), best(*LIBRARIES), best("limit")]


def _comparison(times: Sequence[float | None]) -> list[str]:
    ours, *others = times
    ratios = [other / ours if ours and other else None for other in others]
    return [_figure(time, "{:,.0f}") for time in times] + [_figure(x, "{:.2f}") for x in ratios]


def _geometric_means(rows: Iterable[Sequence[float | None]]) -> list[float | None]:
    columns = ([time for time in column if time] for column in zip(*rows, strict=True))
    return [geometric_mean(column) if column else None for column in columns]


def summary(results: Sequence[SetResult]) -> str:
    """Time per query at recall 0.95, and fannroute's QPS as a multiple of each peer's."""
    rows, everything = [], []
    for result in results:
        times = [_headline_times(workload) for workload in result.workloads]
        everything += times
        for workload, own in zip(result.workloads, times, strict=True):
            ours = workload.headline("fannroute")
            recall = _figure(float(ours.recalls.mean()) if ours else None, "{:.3f}")
            rows.append([result.name, workload.predicate, recall, *_comparison(own)])
        if len(times) > 1:
            rows.append([result.name, "geomean", "", *_comparison(_geometric_means(times))])
    if len(results) > 1:
        rows.append(["all", "geomean", "", *_comparison(_geometric_means(everything))])
    header = ["set", "predicate", "recall", "fannroute µs", "pgvector µs", "library µs", "limit µs"]
    return table([*header, "x pgvector", "x library", "x limit"], rows, 2)


def details(result: SetResult) -> str:
    """Every system and setting, on the queries that all of them ran."""
    rows = [
        [
            workload.predicate,
            each.system,
            each.setting,
            _figure(each.target, "{:g}"),
            f"{workload.recall(each):.3f}",
            f"{1e6 * workload.seconds(each):,.0f}",
            f"{1 / workload.seconds(each):,.0f}",
            f"{each.short}/{len(each.recalls)}",
        ]
        for workload in result.workloads
        for each in workload.measurements
    ]
    header = ["predicate", "system", "setting", "target", "recall", "µs", "QPS", "short"]
    return table(header, rows, 3)


def _band_cell(measurement: Measurement, members: np.ndarray) -> str:
    recall = measurement.recalls[members].mean()
    missed = recall < (measurement.target or 0) - 1e-9
    return f"{'!' if missed else ''}{recall:.3f} {1e6 * measurement.seconds[members].mean():5.0f}"


def bands(result: SetResult) -> str:
    """fannroute's recall and microseconds by number of matches; "!" marks a missed target."""
    edges = [0]
    while edges[-1] <= max(workload.matches.max() for workload in result.workloads):
        edges.append(BAND_BASE ** (len(edges) + 1))
    rows = []
    for workload in result.workloads:
        ours = [each for each in workload.measurements if each.system.startswith("fannroute")]
        if not ours:
            return ""
        band = np.digitize(workload.matches, edges)
        groups = [band > 0, *(band == number for number in range(1, len(edges)))]
        counts = [str(members.sum() or "") for members in groups]
        rows.append([workload.predicate, "queries", "", *counts, ""])
        for each in ours:
            cells = [_band_cell(each, members) if members.any() else "" for members in groups]
            rows.append(["", each.system, f"{each.target:g}", *cells, str(each.short)])
    names = [f"< {edge:,}" for edge in edges[1:]]
    return table(["predicate", "system", "target", "all", *names, "short"], rows, 2)


def builds(indexes: Sequence[Build]) -> str:
    """What each index cost."""
    rows = [
        [build.index, f"{build.cpu_seconds:,.1f}", f"{build.size_bytes / 1e6:,.1f}"]
        for build in indexes
    ]
    return table(["index", "build CPU s", "MB"], rows, 1)


def sessions(result: SetResult) -> str:
    """What fannroute costs outside a warm connection's prepared statements."""
    decimals = {"µs": 0, "ms": 1, "times": 2}
    rows = [
        [each.what, f"{each.value:,.{decimals[each.unit]}f} {each.unit}"]
        for each in result.sessions
    ]
    return table(["", "measured"], rows, 1) if rows else ""
