"""`make bench` runs this."""

import os
import shlex
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator

from bench.arguments import parse_arguments
from bench.data.catalog import load_dataset
from bench.data.files import read_dataset
from bench.data.model import Dataset
from bench.data.queries import make_workload
from bench.data.truth import Truth, load_truth
from bench.engines import compare_engines
from bench.errors import run_command
from bench.report.pages import (
    describe,
    describe_engines,
    summarise,
    write_engine_page,
    write_pages,
)
from bench.runner import SetResult, run_set
from bench.systems.database import open_database
from bench.systems.system import Options


def _whole_datasets(args: Namespace) -> Iterator[Dataset]:
    if args.base:
        files = args.base, args.base_labels, args.query_vectors, args.query_labels
        yield read_dataset(args.metric, *files)
    else:
        for name in args.sets:
            yield load_dataset(name, args.rows, fresh=args.fresh)


def _datasets(args: Namespace) -> Iterator[Dataset]:
    for dataset in _whole_datasets(args):
        yield dataset.cut_to(args.most_rows) if args.most_rows else dataset


def _open_psql(dataset: Dataset, *, fresh: bool) -> None:
    with open_database(dataset, fresh=fresh) as database:
        conninfo = database.cluster.conninfo()
        print(f"{dataset.name}: table items (id, labels, embedding) at {conninfo}", flush=True)
        environment = {name: value for name, value in os.environ.items() if name != "PGHOSTADDR"}
        # Ctrl-C is psql's, to cancel a query.
        handler = signal.signal(signal.SIGINT, lambda *_: None)
        subprocess.run(["psql", conninfo], env=environment, check=False)
        signal.signal(signal.SIGINT, handler)


def _prepare(dataset: Dataset, args: Namespace) -> tuple[list[Truth], Options]:
    workloads = [make_workload(dataset, each, args.queries, args.k) for each in args.predicates]
    options = Options(
        sample=min(args.sample, len(workloads[0])),
        fresh=args.fresh,
        retune=args.retune or args.fresh,
        targets=args.targets,
        engines=args.engines,
        index_options=[f"{name} = '{value}'" for name, value in args.index_option],
        settings=dict(args.setting),
    )
    return [load_truth(workload) for workload in workloads], options


def _compare_systems(args: Namespace, command: str) -> None:
    results: list[SetResult] = []
    for dataset in _datasets(args):
        truths, options = _prepare(dataset, args)
        sessions = not results and bool(args.details or args.output)
        results.append(
            run_set(
                truths, args.systems, options, core=args.core, rounds=args.rounds, sessions=sessions
            )
        )
        print(describe(results[-1], details=args.details), flush=True)
    print(summarise(results), end="")
    if args.output:
        write_pages(results, args.output, command)


def _compare_engines(args: Namespace, command: str) -> None:
    results = []
    for dataset in _datasets(args):
        truths, options = _prepare(dataset, args)
        results.append(compare_engines(truths, options, core=args.core, rounds=args.rounds))
        print(describe_engines(results[-1]), flush=True)
        # After each set, so that a run that is cut short leaves what it has.
        if args.output:
            write_engine_page(results, args.output, command)


def main() -> None:
    """Do what the command line asks."""
    args = parse_arguments()
    if args.psql:
        for dataset in _datasets(args):
            _open_psql(dataset, fresh=args.fresh)
        return
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
    command = f"make bench BENCH_ARGS={shlex.quote(shlex.join(sys.argv[1:]))}"
    if args.compare:
        _compare_engines(args, command)
    else:
        _compare_systems(args, command)


if __name__ == "__main__":
    run_command(main)
