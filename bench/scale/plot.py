"""Queries per second and build time, as the table grows."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from bench.report.plots import STYLES
from bench.scale import results
from bench.scale.builds import Cost
from bench.scale.queries import Speed
from bench.scale.sets import SETS, FilterTrack
from bench.tuning import HEADLINE_TARGET


def _rate(name: str, system: str) -> float | None:
    speeds = results.load("queries", name, Speed)
    wanted = (system, HEADLINE_TARGET)
    return next((each.qps for each in speeds if (each.system, each.target) == wanted), None)


def _build_seconds(name: str, system: str) -> float | None:
    if system == "fannroute":
        return max((each.cpu_seconds for each in results.load("builds", name, Cost)), default=None)
    costs = {each.method: each.cpu_seconds for each in results.load("peers", name, Cost)}
    return sum(costs.values()) if "hnsw" in costs else None


def plot(path: Path) -> None:
    """Draw the sets that differ only in size."""
    sizes = {name: each.rows for name, each in SETS.items() if isinstance(each, FilterTrack)}
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, squeeze=False)[0]
    titles = f"queries per second at recall {HEADLINE_TARGET}", "CPU seconds to build"
    for panel, title, measure in zip(panels, titles, (_rate, _build_seconds), strict=True):
        panel.set(xscale="log", yscale="log")
        for system in ("fannroute", "pgvector"):
            points = {rows: y for name, rows in sizes.items() if (y := measure(name, system))}
            colour, marker = STYLES[system]
            panel.plot(
                list(points), list(points.values()), color=colour, marker=marker, label=system
            )
        panel.set(title=title, xlabel="rows")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter("{x:,.0f}")
            axis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.25, which="both")
    panels[0].legend()
    figure.savefig(path, dpi=90)
