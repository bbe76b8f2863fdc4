"""Which data the router learns from, and which it is judged on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from bench.cache import cached_json
from bench.data.catalog import load_dataset
from bench.data.model import Dataset
from bench.routing.lessons import INDEX
from bench.systems.database import DROP_FANNROUTE, Database, open_cluster

FULL_ROWS = 100_000
TRAINING = (
    "foldoc",
    "fashion",
    "pixels",
    "topics",
    "blobs",
    "unnormalised",
    "tight",
    "dim16",
    "far",
)
VALIDATION = ("synth192", "synth512", "synth768", "wordnet", "debian")


@dataclass(frozen=True)
class Subject:
    """A data set under one index."""

    name: str
    engines: str
    # The graphs take long to build, so an index of all engines gets only some of the rows.
    most_rows: int | None = None

    @cached_property
    def dataset(self) -> Dataset:
        """The rows, under a name that gives them a cluster of their own."""
        whole = load_dataset(self.name, FULL_ROWS)
        rows = whole.cut_to(self.most_rows) if self.most_rows else whole
        return replace(rows, name=f"{self.name}-{self.engines}")

    @contextmanager
    def indexed(self, *, fresh: bool) -> Iterator[Database]:
        """Start its cluster, which keeps the index from run to run unless `fresh`."""
        with open_cluster(self.dataset, {"max_wal_size": "256MB"}) as database:
            cached_json(database.home / "items.json", database.load)
            if fresh:
                database.execute(DROP_FANNROUTE)
            if database.value(f"SELECT to_regclass('{INDEX}') IS NULL"):
                database.execute("CREATE EXTENSION IF NOT EXISTS fannroute")
                columns = f"embedding {database.operator_class}, labels"
                definition = f"fannroute ({columns}) WITH (engines = '{self.engines}')"
                database.build(self.engines, INDEX, definition)
            database.warm()
            yield database


def training_subjects() -> Iterator[Subject]:
    """Each training set under every engine, and whole under the default one."""
    for name in TRAINING:
        yield Subject(name, "all", 16_000)
        yield Subject(name, "ivf")


def validation_subject(name: str, engines: str) -> Subject:
    """One of the sets that training never sees."""
    return Subject(name, engines, 25_000 if engines == "all" else None)
