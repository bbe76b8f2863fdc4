"""The command line."""

import argparse
import os
from collections.abc import Callable, Collection
from pathlib import Path

from bench.data.catalog import RECIPES
from bench.data.model import METRICS, PREDICATES
from bench.engines import ALL
from bench.runner import LIBRARIES, SQL_SYSTEMS


def name_list(known: Collection[str] | None) -> Callable[[str], list[str]]:
    """Return a parser of names with commas between them."""

    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(name.strip() for name in text.lower().split(",")))
        for name in names:
            if known is not None and name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return names

    return parse


def at_least(least: int) -> Callable[[str], int]:
    """Return a parser of an integer with a lower limit."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def recalls(text: str) -> list[float]:
    """Parse a list of recall targets; argparse shows this function's name in its errors."""
    values = sorted({float(word) for word in text.split(",")})
    if not all(0 < value <= 1 for value in values):
        raise argparse.ArgumentTypeError("each must be above 0 and at most 1")
    return values


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench", description="Measure fannroute and its peers; see docs/benchmarks.md."
    )
    add = parser.add_argument
    systems = [*SQL_SYSTEMS, *LIBRARIES]
    for flag, known in (("--sets", RECIPES), ("--predicates", PREDICATES), ("--systems", systems)):
        add(flag, type=name_list(known), default=list(known), help=f"any of {', '.join(known)}")
    add("--output", type=Path, metavar="DIR", help="write tables and plots here")
    add("--details", action="store_true", help="print every system's settings and figures")
    add("--fresh", action="store_true", help="remake the sets, tables, indexes and tuning")
    add("--retune", action="store_true", help="tune the peers again")
    add("--psql", action="store_true", help="open psql on each set's database; measure nothing")

    add = parser.add_argument_group("size of the run").add_argument
    for flag, least, default, meaning in (
        ("--rows", 1000, 100_000, "rows in the paper's sets; other generated sets scale with it"),
        ("--queries", 1, 1000, "queries per workload, for fannroute's recall"),
        ("--sample", 1, 200, "how many of them all systems are compared on"),
        ("--rounds", 1, 3, "timed passes"),
        ("-k", 1, 10, "rows per answer"),
    ):
        add(flag, type=at_least(least), default=default, help=f"{meaning} (%(default)s)")
    add("--most-rows", type=at_least(1000), metavar="N", help="cut any larger set to a sample")
    cores = sorted(os.sched_getaffinity(0))
    add("--core", type=int, choices=cores, default=cores[-1], metavar="N", help="core to time on")

    add = parser.add_argument_group("fannroute").add_argument
    add("--targets", type=recalls, default="0.8,0.9,0.95,0.99,1", help="(%(default)s)")
    add(
        "--engines",
        type=name_list(None),
        default=[],
        help=f"build these, and also force each; `{ALL}` compares every engine, as --compare does",
    )
    add(
        "--compare",
        action="store_true",
        help="in place of --systems, compare the --engines, each in an index of its own",
    )
    repeatable = (("--index-option", "for the index's WITH"), ("--setting", "for its queries"))
    for flag, meaning in repeatable:
        add(flag, type=_setting, action="append", default=[], metavar="NAME=VALUE", help=meaning)

    add = parser.add_argument_group("your own files, in place of --sets").add_argument
    add("--base", type=Path, help="vectors: .fvecs, .ivecs, .bvecs, .fbin, .u8bin or .i8bin")
    add("--base-labels", type=Path, help="labels: .spmat, .ivecs, or a line of integers per row")
    add("--query-vectors", type=Path, help="as --base")
    add("--query-labels", type=Path, help="as --base-labels; without it, filters are drawn")
    add("--metric", choices=METRICS, default="l2", help="(%(default)s)")
    return parser


def parse_arguments() -> argparse.Namespace:
    """Return the checked arguments."""
    parser = _parser()
    arguments = parser.parse_args()
    files = [arguments.base, arguments.base_labels, arguments.query_vectors]
    if (any(files) or arguments.query_labels) and not all(files):
        parser.error("a set from files needs --base, --base-labels and --query-vectors")
    if arguments.compare and not arguments.engines:
        parser.error("--compare needs --engines")
    arguments.compare |= ALL in arguments.engines
    return arguments
