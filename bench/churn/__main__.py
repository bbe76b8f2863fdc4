"""`python -m bench.churn` runs this."""

import argparse

from bench.churn import report
from bench.churn.loaded import measure_loaded
from bench.churn.stalls import measure_stalls
from bench.churn.steady import measure_steady
from bench.data.catalog import RECIPES, load_dataset
from bench.errors import run_command

SOURCE_ROWS = 100_000


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.churn", description="Measure a changing table.")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--set", choices=RECIPES, default="wordnet", help="(%(default)s)")
    commands = parser.add_subparsers(dest="command", required=True)
    rows = ("--rows", 100_000, "rows in the table")
    queries = ("--queries", 100, "queries per predicate type in each probe")
    for name, meaning, options in (
        (
            "steady",
            "recall, speed and size under inserts, updates and deletes",
            [
                rows,
                queries,
                ("--minutes", 30.0, "how long to write"),
                ("--intervals", 15, "how many probes to make meanwhile"),
                ("--rate", 240, "writes per second"),
            ],
        ),
        ("loaded", "an index made on an empty table, after autovacuum", [rows, queries]),
        (
            "stalls",
            "the latency of single inserts",
            [("--rows", 1_000_000, rows[2]), ("--inserts", 100_000, "inserts in each phase")],
        ),
    ):
        command = commands.add_parser(name, parents=[common], help=meaning)
        for flag, default, text in options:
            command.add_argument(
                flag, type=type(default), default=default, help=f"{text} ({default})"
            )
    arguments = parser.parse_args()
    for name, value in vars(arguments).items():
        if not isinstance(value, str) and not value > 0:
            parser.error(f"--{name} must be above 0")
    return arguments


def main() -> None:
    """Do what the command line asks."""
    options = vars(_parse_arguments())
    command, source = options.pop("command"), load_dataset(options.pop("set"), SOURCE_ROWS)
    if command == "steady":
        title, figures = "Steady churn", report.steady(measure_steady(source, **options))
    elif command == "loaded":
        title, figures = "Index first, rows later", report.loaded(measure_loaded(source, **options))
    else:
        title, figures = "Single inserts", report.stalls(measure_stalls(source, **options))
    shape = f"{options['rows']:,} x {source.vectors.shape[1]:,}"
    print(f"## {title} ({source.name}, {shape})\n\n{figures}")


if __name__ == "__main__":
    run_command(main)
