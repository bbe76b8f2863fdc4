"""The results, as a page of the manual."""

import textwrap
from collections.abc import Sequence

import numpy as np

from bench.measure import Build, Measurement
from bench.report.pages import join_blocks
from bench.report.tables import builds, table
from bench.tuning import HEADLINE_TARGET
from bench.workloads.queries import RANGE_WEEKS, RECIPES
from bench.workloads.race import Result
from bench.workloads.table import REGIONS, TENANTS, WEEKS

SPEED_NOTE = f"""
    Mean time per query at the default recall target, {HEADLINE_TARGET}. `x` is fannroute's QPS as a
    multiple of pgvector's, and `!` marks a missed goal or target. Both use generic plans. `auto µs`
    is fannroute with `plan_cache_mode` at its default, under which PostgreSQL may plan each
    execution anew."""
PLANS_NOTE = """
    fannroute's plan is the planner's choice, with all the indexes present. pgvector is told each
    query's number of matches. Up to a threshold it sorts the rows of the fastest exact scan, and
    above it uses iterative HNSW, tuned as in the [method](../benchmarks.md#method). `short` counts
    the answers with too few rows."""
DATA_NOTE = f"""
    The embeddings, `category` and `meta` (the category and all hypernyms) are WordNet's. `id`,
    `tenant`, `published` and the table `tenants` are generated, independently of the vectors:
    {TENANTS:,} tenants with Zipf sizes in {REGIONS} regions, and dates uniform over {WEEKS} weeks.
    A query asks for the tenant, the category, or one to three labels of a random row. Date ranges
    span {min(RANGE_WEEKS)} to {max(RANGE_WEEKS)} weeks."""


def _paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100)


def _marked(value: float, least: float, digits: int) -> str:
    return f"{'!' if value < least - 1e-9 else ''}{value:.{digits}f}"


def _microseconds(measurement: Measurement) -> str:
    return f"{1e6 * measurement.seconds.mean():,.0f}"


def _speeds(results: Sequence[Result]) -> str:
    rows = [
        [
            each.name,
            _marked(each.ours.recalls.mean(), HEADLINE_TARGET, 3),
            *map(_microseconds, (each.ours, each.ours_replanned)),
            f"{each.peer.recalls.mean():.3f}",
            _microseconds(each.peer),
            _marked(each.peer.seconds.sum() / each.ours.seconds.sum(), RECIPES[each.name].goal, 2),
            f"{RECIPES[each.name].goal:g}",
        ]
        for each in results
    ]
    ours, theirs = ["recall", "fannroute µs", "auto µs"], ["its recall", "pgvector µs"]
    return table(["workload", *ours, *theirs, "x", "goal"], rows, 1)


def _queries(results: Sequence[Result]) -> str:
    rows = [
        [
            each.name,
            f"`{each.rows}`",
            f"{each.truth.workload.k:,}",
            *(f"{count:,.0f}" for count in np.quantile(each.truth.matches, [0, 0.5, 1])),
        ]
        for each in results
    ]
    return table(["workload", "rows", "k", "fewest matches", "median", "most"], rows, 2)


def _plans(results: Sequence[Result]) -> str:
    rows = [
        [
            *(each.name, each.our_plan, each.exact_plan, each.peer.setting),
            *(str(measurement.short) for measurement in (each.ours, each.peer)),
        ]
        for each in results
    ]
    header = ["workload", "fannroute", "pgvector, exact", "pgvector, HNSW", "short", "its short"]
    return table(header, rows, 4)


def page(results: Sequence[Result], indexes: Sequence[Build], provenance: str) -> str:
    """Return the whole page, which ends with `provenance`."""
    workload = results[0].truth.workload
    return join_blocks(
        f"# Application workloads (WordNet, {workload.dataset.shape})",
        _paragraph(SPEED_NOTE),
        _speeds(results),
        "## Queries",
        f"Each workload has {len(workload)} queries of this form.",
        "```text\nSELECT id FROM <rows> ORDER BY embedding <=> $1 LIMIT <k>\n```",
        _queries(results),
        _paragraph(DATA_NOTE),
        "## Plans",
        _paragraph(PLANS_NOTE),
        _plans(results),
        "## Indexes",
        builds(indexes),
        provenance,
    )
