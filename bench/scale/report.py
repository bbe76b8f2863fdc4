"""The page, from whatever the stages have measured."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import check_output
from typing import TypeVar

from bench.report.pages import join_blocks, provenance
from bench.report.tables import NONE, table
from bench.scale import results
from bench.scale.builds import PEER_MEMORY, Cost
from bench.scale.inserts import SYSTEMS, Inserts
from bench.scale.queries import (
    EXACT,
    EXACT_SAMPLE,
    ROUNDS,
    SAMPLE,
    SMALL_BUFFERS,
    TARGETS,
    Reads,
    Speed,
)
from bench.scale.sets import SETS

Row = TypeVar("Row")
FEW_QPS = 10

SETS_NOTE = """\
The sets are generated. `zipf192` has the shape of the NeurIPS'23 filter track: 192 dimensions,
about ten of 200,000 Zipf labels on each row, and ANDs of one or two of a row's labels. Its
vectors are 1,000 Gaussian clusters in 32 dimensions, projected and blurred. Every size gets the
same queries. The `synth` sets follow the paper's recipe, at its size."""
QUERIES_NOTE = f"""\
Recall@10, through prepared statements, with the client and its backend on one core, and each
query's median of {ROUNDS} passes. `pgvector` is the fastest mix of iterative HNSW and a sort
after GIN (for equality, after a B-tree) that reaches the target on the first {SAMPLE} queries.
`lead` is fannroute's QPS as a multiple of pgvector's, on the queries that both ran. The indexes
are in shared buffers. So is the table, except at ten million rows, where it is left to the
kernel's cache.

pgvector was not run at ten million rows. Where `{EXACT}` appears, HNSW was not built, for want
of time: that is the sort alone, on {EXACT_SAMPLE} queries. It is not pgvector's best plan, so
no lead is given."""
BUILDS_NOTE = f"""\
fannroute's include calibration. `workers` is `max_parallel_maintenance_workers`; PostgreSQL
grants one at 64 MB. CPU time and peak memory are summed over the backend and its workers, and
the peak is of resident memory apart from shared buffers. pgvector gets {PEER_MEMORY}, which
holds its graph. Elapsed time is left out where a build ran beside other work. WAL is written,
but not synced."""
INSERTS_NOTE = """\
Into `zipf192-100k` with its indexes: one binary COPY, and then single prepared INSERTs that
each commit, from one client. `fsync` is on, and so is `synchronous_commit` except under
`async`. The rate counts the VACUUM that follows each. pgvector has HNSW and GIN."""
READS_NOTE = f"""\
With `shared_buffers` at {SMALL_BUFFERS}: means over {SAMPLE} queries at target 0.95, after as
many others. One read call can fetch several adjacent pages."""


def _rows(stage: str, kind: Callable[..., Row]) -> Iterator[tuple[str, Row]]:
    return ((name, row) for name in SETS for row in results.load(stage, name, kind))


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.0f}"


def _queries() -> str:
    rows = [
        [
            name,
            each.predicate,
            each.system,
            each.setting,
            NONE if each.system == EXACT else f"{each.target:g}",
            f"{each.recall:.3f}",
            f"{each.qps:,.0f}" if each.qps >= FEW_QPS else f"{each.qps:.2g}",
            f"{1e3 * each.p99_seconds:,.2f}",
            f"{each.lead:,.0f}" if each.lead and each.system != EXACT else "",
        ]
        for name, each in _rows("queries", Speed)
        if each.system != EXACT or each.target == max(TARGETS)
    ]
    header = ["set", "predicate", "system", "setting", "target", "recall", "QPS", "p99 ms", "lead"]
    return table(header, rows, 4)


def _builds() -> str:
    rows = [
        [
            name,
            each.method,
            each.memory_setting,
            str(each.workers),
            NONE if each.seconds is None else f"{each.seconds:,.1f}",
            f"{each.cpu_seconds:,.1f}",
            _megabytes(each.peak_bytes),
            _megabytes(each.size_bytes),
        ]
        for name in SETS
        for stage in ("builds", "peers")
        for each in results.load(stage, name, Cost)
    ]
    return table(["set", "index", "memory", "workers", "s", "CPU s", "peak MB", "MB"], rows, 3)


def _inserts() -> str:
    measured = [each for _, each in _rows("inserts", Inserts)]
    measured.sort(key=lambda each: (each.method, list(SYSTEMS).index(each.system)))
    peer = {each.method: each.rate for each in measured if each.system == "pgvector"}
    rows = [
        [
            each.method,
            each.system,
            f"{each.rows:,}",
            f"{each.seconds:,.2f}",
            f"{each.vacuum_seconds:,.2f}",
            f"{each.rate:,.0f}",
            f"{each.rate / peer[each.method]:,.1f}" if each.method in peer else NONE,
        ]
        for each in measured
    ]
    return table(["inserts", "system", "rows", "s", "VACUUM s", "rows/s", "x pgvector"], rows, 2)


def _reads() -> str:
    rows = [
        [
            name,
            each.predicate,
            each.system,
            _megabytes(each.index_bytes),
            *(f"{mean:,.1f}" for mean in (each.index_pages, each.heap_pages, each.calls)),
        ]
        for name, each in _rows("reads", Reads)
    ]
    header = ["set", "predicate", "system", "index MB", "index pages", "table pages", "read calls"]
    return table(header, rows, 3)


def tables(*, notes: bool = False) -> str:
    """Return a section for each stage that has results."""
    sections = (
        ("Queries", QUERIES_NOTE, _queries()),
        ("Builds", BUILDS_NOTE, _builds()),
        ("Inserts", INSERTS_NOTE, _inserts()),
        ("Pages read", READS_NOTE, _reads()),
    )
    return join_blocks(
        *(
            block
            for title, note, figures in sections
            if figures
            for block in (f"## {title}", note if notes else "", figures)
        )
    )


def write_page(directory: Path) -> None:
    """Write scale.md and its plot."""
    from bench.scale.plot import plot  # noqa: PLC0415 (slow to import)

    directory.mkdir(parents=True, exist_ok=True)
    plot(directory / "scale.png")
    server = f"PostgreSQL {check_output(['postgres', '--version'], text=True).split()[2]}"
    command = "make bench BENCH=scale BENCH_ARGS=peers,builds,queries,reads,inserts"
    page = join_blocks(
        "# Large tables",
        SETS_NOTE,
        "![Queries per second and build time against rows](scale.png)",
        tables(notes=True).rstrip(),
        provenance(command, server).replace("one core", f"{os.cpu_count()} cores"),
    )
    (directory / "scale.md").write_text(page, encoding="utf-8")
