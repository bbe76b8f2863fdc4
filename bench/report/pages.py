"""The report: in the terminal, and as pages for the docs."""

import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from bench.engines import Comparison
from bench.report import engine_tables, tables
from bench.runner import SetResult

SUMMARY_NOTE = (
    "Mean time per query at recall 0.95. `pgvector` is its best plan, and `library` the faster of\n"
    "Faiss and hnswlib. The `x` columns give fannroute's QPS as a multiple of the other's."
)
BANDS_NOTE = "Each cell holds recall and µs per query. `!` marks a recall below the target."
ENGINES_NOTE = (
    "Each engine has an index of its own, `USING fann_<engine>`, and is forced. Its build\n"
    "includes the shared store and calibration; `prefilter`'s is those alone. The tables are at\n"
    "recall target 0.95, and `!` marks a recall below it."
)
OWN_WORK_NOTE = (
    "The share of queries that `prefilter` had to finish, from EXPLAIN ANALYZE. The other columns\n"
    f"are for the broad filters, which match {engine_tables.BROAD:.0%} of the rows or more."
)
WINNERS_NOTE = (
    "Of the engines that reach the target there and mostly do not fall back, each with its QPS as\n"
    "a multiple of `prefilter`'s."
)


def join_blocks(*blocks: str) -> str:
    """Return a page of the blocks that are not empty."""
    return "\n\n".join(block for block in blocks if block) + "\n"


def _section(title: str, table: str, note: str = "", level: int = 2) -> str:
    return join_blocks(f"{'#' * level} {title}", note, table).rstrip() if table else ""


def describe(result: SetResult, *, details: bool, figure: str = "") -> str:
    """Return the tables of one data set."""
    return join_blocks(
        f"# {result.name} ({result.shape})",
        figure,
        _section("Every system", tables.details(result)) if details else "",
        _section("Recall by number of matches", tables.bands(result), BANDS_NOTE),
        _section("Indexes", tables.builds(result.builds)),
    )


def summarise(results: Sequence[SetResult]) -> str:
    """Return the comparison over all data sets."""
    sessions = _section(f"Other ways to query {results[0].name}", tables.sessions(results[0]))
    return join_blocks("# Benchmark results", SUMMARY_NOTE, tables.summary(results), sessions)


def describe_engines(result: Comparison) -> str:
    """Return the tables that compare the engines on one data set."""
    return join_blocks(
        f"## {result.name} ({result.shape})",
        engine_tables.speeds(result),
        _section(
            "Falling back, and broad filters", engine_tables.own_work(result), OWN_WORK_NOTE, 3
        ),
        _section("Which wins where", engine_tables.winners(result), WINNERS_NOTE, 3),
    )


def provenance(command: str, server: str, *libraries: str) -> str:
    """Say how, and on what, a page was made."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [model[1] if model else platform.machine(), server]
    parts += [f"{name} {version(name)}" for name in libraries]
    return f"Written by `{command}` on one core of: {', '.join(filter(None, parts))}."


def write_pages(results: Sequence[SetResult], directory: Path, command: str) -> None:
    """Write README.md, and a page and a plot for each data set."""
    from bench.report.plots import plot  # noqa: PLC0415 (slow to import)

    for result in results:
        plot(result, directory / f"{result.name}.png")
        figure = f"![Recall against queries per second]({result.name}.png)"
        page = describe(result, details=True, figure=figure)
        (directory / f"{result.name}.md").write_text(page, encoding="utf-8")
    links = ", ".join(f"[{result.name}]({result.name}.md)" for result in results)
    index = join_blocks(
        summarise(results).rstrip(),
        f"Plots and full tables: {links}.",
        provenance(command, results[0].server, "faiss-cpu", "hnswlib"),
    )
    (directory / "README.md").write_text(index, encoding="utf-8")


def write_engine_page(results: Sequence[Comparison], directory: Path, command: str) -> None:
    """Write engines.md and its plot."""
    from bench.report.engine_plot import plot_engines  # noqa: PLC0415 (slow to import)

    page = join_blocks(
        "# The engines compared",
        ENGINES_NOTE,
        "![Recall against queries per second](engines.png)",
        *(describe_engines(result).rstrip() for result in results),
        provenance(command, results[0].server),
    )
    (directory / "engines.md").write_text(page, encoding="utf-8")
    plot_engines(results, directory / "engines.png")
