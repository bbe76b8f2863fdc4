"""The routing paper's Figures 4 and 5."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.data.model import PREDICATES, Reals
from bench.engines import BASELINE
from bench.report.engine_plot import STYLES, label_axes, stretch
from bench.routing import baselines
from bench.routing.ablations import SIZES
from bench.routing.baselines import Point
from bench.routing.sweep import Sweep

# The panels leave out what is slower than the router by more than this.
SPEED_RANGE = 25


def _draw(panel: Axes, label: str, points: Iterable[Point], **style: Any) -> None:
    recalls, seconds = zip(*sorted(points), strict=True)
    panel.plot(stretch(recalls), [1 / each for each in seconds], label=label, **style)


def _draw_sweep(panel: Axes, sweep: Sweep) -> None:
    curves = {name: list(map(baselines.point, curve)) for name, curve in sweep.curves.items()}
    for engine, (colour, line, marker) in STYLES.items():
        style: dict[str, Any] = {"color": colour, "ls": line, "lw": 1, "alpha": 0.7}
        if engine == BASELINE:
            panel.axhline(1 / curves[engine][0].seconds, label=engine, **style)
        else:
            _draw(panel, engine, curves[engine], marker=marker, ms=3, **style)
    bold = {"lw": 2.2, "ms": 6, "zorder": 4}
    _draw(panel, "learned router", curves["learned"], color="#b000b0", marker="o", **bold)
    _draw(panel, "rule router", curves["rule"], color="#7f4f00", marker="s", **bold)
    planner = baselines.binary_planner(sweep)
    _draw(panel, "pre- or post-filter, learned", planner, color="0.5", marker="^", **bold)
    oracle = baselines.speed_oracle(sweep)
    _draw(panel, "oracle: fastest that meets T", oracle, color="k", marker="*", ls=":", ms=9)
    _draw(panel, "oracle: best recall", [baselines.recall_oracle(sweep)], c="k", marker="P", ls="")
    label_axes(panel)
    panel.set_ylim(max(panel.get_ylim()[0], 1 / curves["learned"][0].seconds / SPEED_RANGE), None)
    panel.set_xlim(float(stretch(0.6)), None)
    panel.set_title(f"{sweep.name} ({sweep.shape}): {sweep.predicate}")


def plot_routers(sweeps: Sequence[Sweep], path: Path) -> None:
    """Figure 5: a row of panels for each data set."""
    rows = len(sweeps) // len(PREDICATES)
    figure = Figure(figsize=(15, 3.8 * rows + 1), layout="constrained")
    panels = figure.subplots(rows, len(PREDICATES), squeeze=False)
    for panel, sweep in zip(panels.flat, sweeps, strict=True):
        _draw_sweep(panel, sweep)
    for panel in panels[:, 0]:
        panel.set_ylabel("queries per second")
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=6, handlelength=3)
    figure.savefig(path, dpi=80)


def plot_features(recalls: Reals, oracle: float, path: Path) -> None:
    """Figure 4."""
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    panel = figure.subplots()
    label = "networks: mean and standard deviation over five seeds"
    panel.errorbar(
        SIZES, recalls.mean(axis=1), recalls.std(axis=1), marker="o", capsize=3, label=label
    )
    panel.axhline(oracle, color="0.4", linestyle="--", label="oracle")
    panel.set(
        xlabel="features, in order of importance", ylabel="validation recall@10", xticks=SIZES
    )
    panel.grid(alpha=0.25)
    panel.legend(loc="lower left")
    figure.savefig(path, dpi=90)
