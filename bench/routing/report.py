"""The pages on the router."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from bench.report.pages import join_blocks
from bench.report.tables import table
from bench.routing import ablations, baselines
from bench.routing.baselines import Point, point
from bench.routing.plots import plot_features, plot_routers
from bench.routing.promise import LIMITS, TARGETS, Band
from bench.routing.records import K, Record
from bench.routing.sweep import FAVOURITE, Sweep
from bench.tuning import HEADLINE_TARGET

INDEXES = {
    "ivf": "The default index, on the whole sets",
    "all": "All twelve engines, on 25,000 rows",
}
# A band with fewer queries says little, and is counted only in the mean of all.
MIN_BAND_QUERIES = 50
# At k = 10, a higher one would hold the oracle to a recall of 1.
ORACLE_TARGET = 0.9


def _recall_rows(bands: Sequence[Band]) -> Iterator[list[str]]:
    for name in dict.fromkeys(each.name for each in bands):
        for k in LIMITS:
            cells = []
            for target in TARGETS:
                own = [b.recalls for b in bands if (b.name, b.k, b.target) == (name, k, target)]
                worst = min(each.mean() for each in own if len(each) >= MIN_BAND_QUERIES)
                cells.append(
                    f"{np.concatenate(own).mean():.3f} / {worst:.3f}{'!' * int(worst < target)}"
                )
            yield [name, str(k), *cells]


def _poor_answers(bands: Sequence[Band]) -> str:
    usual = [each for each in bands if (each.k, each.target) == (K, HEADLINE_TARGET)]
    counts = Counter[str]()
    for each in usual:
        counts[each.name] += int((each.recalls < 0.5).sum())
    total = sum(len(each.recalls) for each in usual) // len(counts)
    listed = ", ".join(f"{name} {count}" for name, count in counts.items())
    return (
        f"At the default target and k = {K}, of {total:,} queries per set, these got fewer than\n"
        f"half their true neighbours: {listed}."
    )


def recall_page(results: Mapping[str, Sequence[Band]]) -> str:
    """Recall at each target and k."""
    blocks = [
        "# The router's recall on unseen data",
        "Through SQL, with the shipped networks. Each cell holds the mean recall "
        "of all queries, and\n"
        f"that of the worst band of selectivity with {MIN_BAND_QUERIES} queries "
        "or more. `!` marks a missed target.",
    ]
    for engines, bands in results.items():
        header = ["set", "k", *(f"T = {target}" for target in TARGETS)]
        blocks += [
            f"## {INDEXES[engines]}",
            table(header, _recall_rows(bands), 1),
            _poor_answers(bands),
        ]
    return join_blocks(*blocks)


def _lead(sweep: Sweep, ours: Point, engines: Iterable[str]) -> float:
    curves = (sweep.curves[engine] for engine in engines)
    return min(baselines.seconds_at(curve, ours.recall) for curve in curves) / ours.seconds


def _speed_table(sweeps: Sequence[Sweep]) -> str:
    rows, leads = [], []
    for sweep in sweeps:
        engines = baselines.engine_curves(sweep)
        routed = [point(each) for each in sweep.curves["learned"]]
        usual = routed[TARGETS.index(HEADLINE_TARGET)]
        best = min(engines, key=lambda engine: _lead(sweep, usual, [engine]))
        oracle = baselines.speed_oracle(sweep)[TARGETS.index(ORACLE_TARGET)]
        leads.append([_lead(sweep, each, engines) for each in routed[-3:]])
        leads[-1].append(_lead(sweep, oracle, engines))
        figures = [f"{usual.recall:.3f}", f"{usual.seconds * 1e6:.0f}"]
        rows.append([sweep.name, sweep.predicate, best, *figures, *(f"{x:.2f}" for x in leads[-1])])
    means = [f"{geometric_mean(column):.2f}" for column in zip(*leads, strict=True)]
    header = [
        "set",
        "predicate",
        "best engine",
        "recall",
        "µs",
        *(f"x at {t}" for t in TARGETS[-3:]),
    ]
    return table([*header, "oracle's x"], [*rows, ["all", "", "", "", "", *means]], 3)


def _routing(sweeps: Sequence[Sweep]) -> str:
    routing = np.concatenate([each.routing_seconds for each in sweeps]) * 1e6
    matching = np.concatenate([each.matching_seconds for each in sweeps]) * 1e6
    worst = max(np.median(each.routing_seconds) for each in sweeps) * 1e6
    chosen = Counter(engine for each in sweeps for engine in each.chosen)
    shares = ", ".join(
        f"`{name}` {count / len(routing):.1%}" for name, count in chosen.most_common()
    )
    return (
        f"The median `Routing Time` is {np.median(routing):.1f} µs ({worst:.1f} "
        "µs on the worst workload), and\n"
        f"{np.median(routing + matching):.1f} µs with counting the matches. The "
        f"router chose {shares}."
    )


def speed_page(results: Mapping[str, Sequence[Sweep]], directory: Path) -> str:
    """The router beside single engines. Also draws Figure 5."""
    blocks = [
        "# The router's speed on unseen data",
        f"Through SQL, at k = {K}. Recall and µs are the router's at target "
        f"{HEADLINE_TARGET}. Each `x` is its QPS as a\n"
        "multiple of the best single engine's at the same recall, with that "
        "engine's one effort chosen in\n"
        "hindsight and interpolated. The oracle knows each query's recall and "
        "time on every route,\n"
        f"and takes the fastest with a recall of {ORACLE_TARGET}.",
    ]
    for engines, sweeps in results.items():
        blocks += [f"## {INDEXES[engines]}", _speed_table(sweeps), _routing(sweeps)]
    if "all" in results:
        plot_routers(results["all"], directory / "router-speed.png")
        blocks.append("![The routers, the engines and the oracles](router-speed.png)")
    return join_blocks(*blocks)


def ablation_page(training: Sequence[Record], validation: Sequence[Record], directory: Path) -> str:
    """The paper's Figure 4 and Tables 6 and 7, and the worth of our own inputs."""

    def paper_table(records: Sequence[Record]) -> ablations.Table:
        return ablations.make_table([each for each in records if "ung" in each.lessons.engine])

    seen, unseen = paper_table(training), paper_table(validation)
    ranking = ablations.rank_features(seen)
    oracle = float(unseen.recalls.max(axis=1).mean())
    nested = ablations.nested_features(list(ranking), seen, unseen)
    plot_features(nested, oracle, directory / "router-features.png")
    singles = zip(ablations.METHODS, unseen.recalls.mean(axis=0), strict=True)
    families = ablations.model_families(seen, unseen)
    depths = ablations.depths(seen, unseen)
    whole = [each for each in validation if "ung" not in each.lessons.engine]
    inputs = ablations.our_inputs(training, whole, FAVOURITE)
    return join_blocks(
        "# The router's ablations",
        "As in the paper, each of five methods has one effort per workload, and "
        "a model picks the method\n"
        "by recall alone. That effort is the least with a mean recall of "
        f"{baselines.SETTING_RECALL}. There are {len(seen.recalls):,} training\n"
        f"and {len(unseen.recalls):,} validation queries. The oracle's recall is "
        f"{oracle:.3f}, and the methods' own are:\n"
        + ", ".join(f"`{name}` {recall:.3f}" for name, recall in singles)
        + ".",
        "## Features",
        "By importance in a random forest: "
        + ", ".join(f"`{name}` {share:.2f}" for name, share in ranking.items())
        + ".",
        "![Validation recall by number of features](router-features.png)",
        "## Classification and regression",
        "On the paper's three features.",
        table(["family", "model", "recall"], [[*row[:2], f"{row[2]:.3f}"] for row in families], 2),
        "## Depth",
        "The time is scikit-learn's, for five networks, per query of a batch.",
        table(
            ["hidden layers", "recall", "µs"],
            [
                [str(hidden), f"{recall:.3f}", f"{time * 1e6:.1f}"]
                for hidden, recall, time in depths
            ],
            1,
        ),
        "## Our inputs, and our trainer",
        f"The RMS error in predicting `{FAVOURITE}`'s recall, over every query, "
        "effort and k. Each row adds to\n"
        "the inputs of the one above.",
        table(
            ["inputs", *(each.name for each in whole)],
            [[name, *(f"{error:.3f}" for error in errors)] for name, errors in inputs],
            1,
        ),
    )
