"""`make bench BENCH=workloads` runs this."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.arguments import at_least, name_list
from bench.cache import progress
from bench.errors import run_command
from bench.measure import pinned
from bench.report.pages import provenance
from bench.workloads import report
from bench.workloads.queries import RECIPES
from bench.workloads.race import run_workload
from bench.workloads.table import make_table, open_table


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.workloads", description="Measure common queries.")
    add = parser.add_argument
    add(
        "--only",
        type=name_list(RECIPES),
        default=list(RECIPES),
        help=f"any of {', '.join(RECIPES)}",
    )
    add("--output", type=Path, metavar="DIR", help="write workloads.md here")
    add("--rounds", type=at_least(1), default=3, help="timed passes (%(default)s)")
    add("--cpu-time", action="store_true", help="on a busy machine: count CPU time, not elapsed")
    add("--retune", action="store_true", help="tune pgvector again")
    add("--fresh", action="store_true", help="also remake the table and pgvector's indexes")
    return parser.parse_args()


def main() -> None:
    """Do what the command line asks."""
    args = _parse_arguments()
    options = {"rounds": args.rounds, "retune": args.retune, "cpu_time": args.cpu_time}
    table, results = make_table(), []
    with open_table(table, fresh=args.fresh) as (database, builds):
        with threadpool_limits(1), pinned(max(os.sched_getaffinity(0)), database.pid):
            for name in args.only:
                progress(f"workloads: {name}")
                results.append(run_workload(database, table, name, **options))
        command = f"make bench BENCH=workloads BENCH_ARGS={shlex.quote(shlex.join(sys.argv[1:]))}"
        page = report.page(results, builds, provenance(command, database.versions()))
    print(page, end="")
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
        (args.output / "workloads.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    run_command(main)
