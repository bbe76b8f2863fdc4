"""`make bench BENCH=routing` runs this."""

import argparse
import os
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.arguments import at_least, name_list
from bench.errors import run_command
from bench.report.pages import join_blocks, provenance
from bench.routing import report
from bench.routing.promise import check_promise
from bench.routing.records import load_record
from bench.routing.sets import VALIDATION, Subject, training_subjects, validation_subject
from bench.routing.sweep import sweep
from bench.routing.weights import write_weights

PAGES = ("recall", "speed", "ablations")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.routing", description="Train or judge the router.")
    add = parser.add_argument
    steps = name_list(("weights", *PAGES))
    add(
        "steps", type=steps, nargs="?", default=PAGES, help=f"weights, or some of {','.join(PAGES)}"
    )
    add("--engines", type=name_list(None), default=[], help="whose weights to remake (all)")
    add(
        "--indexes",
        type=name_list(report.INDEXES),
        default=report.INDEXES,
        help="to judge (ivf,all)",
    )
    add("--sets", type=name_list(VALIDATION), default=VALIDATION, help="to judge on (all five)")
    add("--queries", type=at_least(50), default=400, help="timed per workload (%(default)s)")
    add("--rounds", type=at_least(1), default=5, help="of timing (%(default)s)")
    add("--fresh", action="store_true", help="build the indexes and run their routes again")
    add("--output", type=Path, default=Path("docs/benchmarks"), help="for the pages (%(default)s)")
    return parser.parse_args()


def _page(step: str, options: argparse.Namespace, subjects: dict[str, list[Subject]]) -> str:
    if step == "recall":
        return report.recall_page(
            {
                engines: [band for each in own for band in check_promise(each, fresh=options.fresh)]
                for engines, own in subjects.items()
            }
        )
    if step == "speed":
        timing = options.queries, options.rounds, max(os.sched_getaffinity(0))
        results = {
            engines: [result for each in own for result in sweep(each, *timing)]
            for engines, own in subjects.items()
        }
        return report.speed_page(results, options.output)
    training = [load_record(each, fresh=False) for each in training_subjects()]
    unseen = [load_record(each, fresh=options.fresh) for own in subjects.values() for each in own]
    return report.ablation_page(training, unseen, options.output)


def main() -> None:
    """Do what the command line asks."""
    options = _parse_arguments()
    threadpool_limits(1)
    subjects = {
        engines: [validation_subject(name, engines) for name in options.sets]
        for engines in options.indexes
    }
    for step in options.steps:
        if step == "weights":
            records = [load_record(each, fresh=options.fresh) for each in training_subjects()]
            write_weights(records, options.engines)
            continue
        origin = provenance(f"make bench BENCH=routing BENCH_ARGS={step}", "")
        page = join_blocks(_page(step, options, subjects).rstrip(), origin)
        (options.output / f"router-{step}.md").write_text(page, encoding="utf-8")
        print(page)


if __name__ == "__main__":
    run_command(main)
