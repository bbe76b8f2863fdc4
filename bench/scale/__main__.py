"""`make bench BENCH=scale` runs this."""

import argparse
import os
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.arguments import at_least, name_list
from bench.errors import run_command
from bench.scale import report, results
from bench.scale.builds import Cost, build_ours, build_peers
from bench.scale.inserts import SYSTEMS, Inserts, time_inserts
from bench.scale.queries import count_reads, time_queries, tune_peer
from bench.scale.sets import SETS, LargeSet

STAGES = {
    "peers": "load the tables, build pgvector's indexes and tune them, each only once",
    "builds": "build fannroute's index, which the next two use",
    "queries": "time queries",
    "reads": "count the pages that queries read with small shared buffers",
    "inserts": "time inserts into the smallest set",
    "report": "measure nothing",
}
# Where pgvector's HNSW takes minutes to build, not hours.
HNSW_SETS = ["zipf192-100k", "zipf192-1m", "synth192-800k"]
# Beyond this, its exact plans alone take seconds for each broad filter.
MOST_EXACT_ROWS = 1_000_000
INSERT_SET = SETS["zipf192-100k"]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench.scale",
        description="Measure large tables. Each stage keeps its results until it runs again.",
        epilog="stages:\n" + "\n".join(f"  {name:8} {text}" for name, text in STAGES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("stages", type=name_list(STAGES), help="with commas between them")
    add("--sets", type=name_list(SETS), default=list(SETS), help=f"any of {', '.join(SETS)}")
    add("--hnsw", type=name_list(SETS), default=HNSW_SETS, help="the sets that get HNSW")
    add("--memory", choices=["16MB", "64MB", "256MB", "1GB"], default="64MB", help="for builds")
    add("--workers", type=at_least(0), default=2, help="the most for builds (%(default)s)")
    add("--systems", choices=SYSTEMS, nargs="+", default=list(SYSTEMS), help="for inserts")
    add("--output", type=Path, metavar="DIR", help="write scale.md and its plot here")
    return parser.parse_args()


def _peer_methods(source: LargeSet, with_hnsw: list[str]) -> list[str]:
    if source.name not in with_hnsw and source.rows > MOST_EXACT_ROWS:
        return []
    wanted = {
        "gin": True,
        "btree": "equality" in source.predicates,
        "hnsw": source.name in with_hnsw,
    }
    return [method for method, needed in wanted.items() if needed]


def _run_stage(stage: str, source: LargeSet, args: argparse.Namespace) -> None:
    name = source.name
    if stage == "peers":
        results.save(stage, name, build_peers(source, _peer_methods(source, args.hnsw)))
        tune_peer(source)
    elif stage == "builds":
        cost = build_ours(source, args.memory, args.workers)
        others = [
            each
            for each in results.load(stage, name, Cost)
            if (each.memory_setting, each.workers) != (cost.memory_setting, cost.workers)
        ]
        results.save(stage, name, [*others, cost])
    elif stage == "queries":
        results.save(stage, name, time_queries(source, max(os.sched_getaffinity(0))))
    elif stage == "reads":
        results.save(stage, name, count_reads(source))


def _run_inserts(systems: list[str]) -> None:
    for system in systems:
        known = results.load("inserts", INSERT_SET.name, Inserts)
        others = [each for each in known if each.system != system]
        results.save("inserts", INSERT_SET.name, [*others, *time_inserts(INSERT_SET, system)])


def main() -> None:
    """Do what the command line asks."""
    args = _parse_arguments()
    threadpool_limits(1)
    for stage in args.stages:
        if stage == "inserts":
            _run_inserts(args.systems)
        else:
            for name in args.sets:
                _run_stage(stage, SETS[name], args)
    print(report.tables(), end="")
    if args.output:
        report.write_page(args.output)


if __name__ == "__main__":
    run_command(main)
