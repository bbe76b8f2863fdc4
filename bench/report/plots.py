"""Recall against queries per second, a panel per predicate."""

from itertools import cycle
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bench.runner import SetResult
from bench.tuning import HEADLINE_TARGET

# Okabe and Ito's colours, which the colour-blind can tell apart.
STYLES = {
    "fannroute": ("#d55e00", "o"),
    "pgvector": ("#0072b2", "s"),
    "pgvector-default": ("#56b4e9", "X"),
    "faiss": ("#009e73", "^"),
    "hnswlib": ("#cc79a7", "v"),
}
LOWEST_RECALL = 0.75


def plot(result: SetResult, path: Path) -> None:
    """Draw one data set."""
    count = len(result.workloads)
    figure = Figure(figsize=(max(7, 4 * count), 4.2), layout="constrained")
    panels = figure.subplots(1, count, sharex=True, sharey=True, squeeze=False)[0]
    for panel, workload in zip(panels, result.workloads, strict=True):
        spare = cycle((colormaps["tab20b"](shade), ".") for shade in range(0, 20, 3))
        for system in dict.fromkeys(each.system for each in workload.measurements):
            points = sorted(
                (workload.recall(each), 1 / workload.seconds(each)) for each in workload.of(system)
            )
            recalls, rates = zip(*points, strict=True)
            if system == "limit":
                panel.axhline(rates[0], color="0.4", linestyle="--", label=system)
                continue
            colour, marker = STYLES.get(system) or next(spare)
            # Points far to the left would squeeze the range that matters.
            shown = [max(recall, LOWEST_RECALL) for recall in recalls]
            layer = 3 if system == "fannroute" else 2
            panel.plot(shown, rates, color=colour, marker=marker, label=system, zorder=layer)
            for recall, rate in points:
                if recall < LOWEST_RECALL:
                    panel.text(LOWEST_RECALL, rate, f"  ← {recall:.2f}", color=colour, va="center")
        panel.axvline(HEADLINE_TARGET, color="0.6", linewidth=0.8)
        panel.set(title=workload.predicate, xlabel="recall", yscale="log")
        panel.set_xlim(LOWEST_RECALL - 0.01, 1.01)
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.yaxis.set_major_formatter("{x:,.0f}")
        panel.yaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("queries per second")
    figure.suptitle(f"{result.name} ({result.shape})")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.savefig(path, dpi=90)
