"""The report: in the terminal, and as pages for the docs."""

import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from bench.report import tables
from bench.runner import SetResult

SUMMARY_NOTE = (
    "Mean time per query at recall 0.95. `pgvector` is its best plan, and `library` the faster of\n"
    "Faiss and hnswlib. The `x` columns give fannroute's QPS as a multiple of the other's."
)
BANDS_NOTE = "Each cell holds recall and µs per query. `!` marks a recall below the target."


def _join(*blocks: str) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def _section(title: str, table: str, note: str = "") -> str:
    return _join(f"## {title}", note, table).rstrip() if table else ""


def describe(result: SetResult, *, details: bool, figure: str = "") -> str:
    """Return the tables of one data set."""
    return _join(
        f"# {result.name} ({result.shape})",
        figure,
        _section("Every system", tables.details(result)) if details else "",
        _section("Recall by number of matches", tables.bands(result), BANDS_NOTE),
        _section("Indexes", tables.builds(result)),
    )


def summarise(results: Sequence[SetResult]) -> str:
    """Return the comparison over all data sets."""
    return _join("# Benchmark results", SUMMARY_NOTE, tables.summary(results))


def _machine(results: Sequence[SetResult]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [model[1] if model else platform.machine(), results[0].server]
    parts += [f"{name} {version(name)}" for name in ("faiss-cpu", "hnswlib")]
    return ", ".join(filter(None, parts))


def write_pages(results: Sequence[SetResult], directory: Path, command: str) -> None:
    """Write README.md, and a page and a plot for each data set."""
    from bench.report.plots import plot  # noqa: PLC0415 (slow to import)

    for result in results:
        plot(result, directory / f"{result.name}.png")
        figure = f"![Recall against queries per second]({result.name}.png)"
        page = describe(result, details=True, figure=figure)
        (directory / f"{result.name}.md").write_text(page, encoding="utf-8")
    links = ", ".join(f"[{result.name}]({result.name}.md)" for result in results)
    index = _join(
        summarise(results).rstrip(),
        f"Plots and full tables: {links}.",
        f"Written by `{command}` on one core of: {_machine(results)}.",
    )
    (directory / "README.md").write_text(index, encoding="utf-8")
