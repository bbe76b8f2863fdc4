"""The routing paper's Figure 2: recall against QPS for every engine, by set and predicate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator
from numpy.typing import ArrayLike

from bench.data.model import Reals
from bench.engines import BASELINE, Comparison, Run
from bench.measure import Measurement
from bench.tuning import HEADLINE_TARGET

# Twelve colours cannot be told apart, so the line gives the family: cells, graphs that ignore
# labels, and graphs built from them. Within one, each has a colour of Okabe and Ito's.
STYLES = {
    BASELINE: ("0.35", "-.", "o"),
    "ivf": ("#d55e00", "-", "o"),
    "ivfpq": ("#e69f00", "-", "s"),
    "caps": ("#000000", "-", "D"),
    "postfilter": ("#0072b2", ":", "v"),
    "acorn": ("#009e73", ":", "^"),
    "acorn1": ("#cc79a7", ":", "<"),
    "ung": ("#0072b2", "--", "P"),
    "sieve": ("#009e73", "--", "X"),
    "filtered_vamana": ("#cc79a7", "--", "p"),
    "stitched_vamana": ("#56b4e9", "--", ">"),
    "nhq": ("#e69f00", "--", "*"),
}
OTHER_STYLE = ("0.6", "-", ".")
RECALL_TICKS = (0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 1)
# The axis is logarithmic in the misses plus this, which spreads out the recalls near 1.
MISS_FLOOR = 0.004


def stretch(recalls: ArrayLike) -> Reals:
    """Return where recalls lie on the axis."""
    return np.asarray(-np.log(1 + MISS_FLOOR - np.minimum(recalls, 1)), np.float64)


def _point(measurement: Measurement) -> tuple[float, float]:
    return float(stretch(measurement.recalls.mean())), 1 / float(measurement.seconds.mean())


def _frontier(curve: Sequence[Measurement]) -> Reals:
    """Return the points that no other beats in both recall and speed."""
    kept: list[tuple[float, float]] = []
    for recall, rate in sorted(map(_point, curve), reverse=True):
        if not kept or rate > kept[-1][1]:
            kept.append((recall, rate))
    return np.array(kept).reshape(-1, 2)


def _draw(panel: Axes, engine: str, run: Run) -> Line2D:
    colour, line, marker = STYLES.get(engine, OTHER_STYLE)
    recall, rate = _point(run.headline)
    if engine == BASELINE:
        return panel.axhline(rate, color=colour, linestyle=line, linewidth=1.2, label=engine)
    panel.plot(recall, rate, marker=marker, color=colour, ms=10, mfc="white", mew=1.5, zorder=3)
    points = _frontier(run.curve)
    return panel.plot(*points.T, color=colour, ls=line, marker=marker, ms=5, label=engine)[0]


def label_axes(panel: Axes) -> None:
    """Finish a panel of stretched recalls against QPS."""
    left = min(panel.dataLim.x0, float(stretch(0.9)))
    panel.axvline(float(stretch(HEADLINE_TARGET)), color="0.5", linewidth=0.8, zorder=1)
    panel.set_xticks(stretch(RECALL_TICKS), [f"{tick:g}" for tick in RECALL_TICKS])
    panel.set_xlim(left - 0.15, float(stretch(1)) + 0.15)
    panel.set(xlabel="recall", yscale="log")
    low, high = panel.get_ylim()
    steps = (1, 2, 5) if high > 15 * low else (1, 1.5, 2, 3, 4, 5, 7)
    panel.yaxis.set_major_locator(LogLocator(subs=steps))
    panel.yaxis.set_major_formatter("{x:,.0f}")
    panel.yaxis.set_minor_locator(NullLocator())
    panel.grid(alpha=0.25)


def plot_engines(results: Sequence[Comparison], path: Path) -> None:
    """Draw a row of panels for each data set."""
    columns = len(results[0].selectivities)
    figure = Figure(figsize=(max(10, 5 * columns), 5 * len(results) + 0.8), layout="constrained")
    lines = {}
    for result, row in zip(
        results, figure.subplots(len(results), columns, squeeze=False), strict=True
    ):
        for predicate, panel in zip(result.selectivities, row, strict=True):
            for engine, runs in result.runs.items():
                lines[engine] = _draw(panel, engine, runs[predicate])
            panel.set_title(f"{result.name} ({result.shape}): {predicate}")
            label_axes(panel)
        row[0].set_ylabel("queries per second")
    figure.legend(
        handles=[lines[engine] for engine in {**STYLES, **lines} if engine in lines],
        title=f"Lines: the best fixed efforts. Hollow marks: at recall target {HEADLINE_TARGET}.",
        loc="outside lower center",
        ncols=6,
        handlelength=4,
    )
    figure.savefig(path, dpi=90)
