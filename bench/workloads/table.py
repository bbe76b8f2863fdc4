"""WordNet's glosses as an application's table, with every index that could help pgvector."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from bench.cache import cache_path, cached_json, progress
from bench.data.catalog import load_dataset
from bench.data.model import Dataset, Integers
from bench.data.wordnet import CATEGORIES, load_wordnet
from bench.measure import Build
from bench.systems import wire
from bench.systems.database import DROP_FANNROUTE, Database, open_cluster

TENANTS = 10_000
REGIONS = 20
FIRST_DAY = date(2016, 1, 4)
WEEKS = 520

PEER_INDEXES = {
    "items_hnsw": "hnsw (embedding vector_cosine_ops)",
    "items_tenant": "btree (tenant)",
    "items_category": "btree (category)",
    "items_published": "btree (category, published)",
    "items_meta": "gin (meta jsonb_path_ops)",
}
OUR_INDEX = "fannroute (embedding vector_cosine_ops, tenant, category, published, meta)"


@dataclass(frozen=True, eq=False)
class Table:
    """The columns, by row."""

    dataset: Dataset
    label_names: list[str]
    tenant: Integers
    # The number of a label.
    category: Integers
    # Since FIRST_DAY.
    day: Integers

    @property
    def region(self) -> Integers:
        """That of each row's tenant, which only the table `tenants` holds."""
        return self.tenant % REGIONS

    def meta(self, labels: Integers) -> dict[str, Any]:
        """Return `meta` for a row with these labels, or the pattern that asks for them."""
        meta: dict[str, Any] = {}
        for name in (self.label_names[label] for label in labels):
            if name in CATEGORIES:
                meta["category"] = name
            else:
                meta.setdefault("hypernyms", []).append(name)
        return meta


def _label_names() -> list[str]:
    return sorted({label for document in load_wordnet() for label in document.labels})


def make_table() -> Table:
    """Add generated tenants and dates to WordNet; the same ones on every call."""
    dataset = replace(load_dataset("wordnet", 0), name="workloads")
    names = cached_json(cache_path("sets", "wordnet-labels.json"), _label_names)
    rng, rows, labels = np.random.default_rng(0), len(dataset.vectors), dataset.labels.values
    zipf = 1 / np.arange(1, TENANTS + 1)
    drawn = rng.choice(TENANTS, rows - TENANTS, p=zipf / zipf.sum())
    return Table(
        dataset,
        names,
        tenant=rng.permutation(np.concatenate([np.arange(TENANTS), drawn])),
        category=labels[np.isin(names, CATEGORIES)[labels]],
        day=rng.integers(7 * WEEKS, size=rows),
    )


def _load(database: Database, table: Table) -> None:
    progress("workloads: loading the table")
    dataset = table.dataset
    with database.connection.transaction(), database.connection.cursor() as cursor:
        database.execute(f"""
            CREATE EXTENSION IF NOT EXISTS vector;
            CREATE EXTENSION IF NOT EXISTS pg_prewarm;
            DROP TABLE IF EXISTS items, tenants;
            CREATE TABLE tenants (tenant int PRIMARY KEY, region int NOT NULL);
            INSERT INTO tenants SELECT n, n % {REGIONS} FROM generate_series(0, {TENANTS - 1}) n;
            CREATE INDEX ON tenants (region, tenant);
            CREATE TABLE items (
                id int NOT NULL,
                tenant int NOT NULL,
                category text NOT NULL,
                published date NOT NULL,
                meta jsonb NOT NULL,
                embedding vector({dataset.vectors.shape[1]}) NOT NULL)""")
        with cursor.copy("COPY items FROM STDIN (FORMAT binary, FREEZE)") as copy:
            copy.set_types(["int4", "int4", "text", "date", "jsonb", "bytea"])
            for row, vector in enumerate(dataset.vectors):
                category = table.label_names[table.category[row]]
                published = FIRST_DAY + timedelta(int(table.day[row]))
                rest = table.meta(dataset.labels[row]), wire.vector(vector)
                copy.write_row((row, int(table.tenant[row]), category, published, *rest))
    database.execute("VACUUM ANALYZE")


@contextmanager
def open_table(table: Table, *, fresh: bool) -> Iterator[tuple[Database, list[Build]]]:
    """Start the table's cluster. The peer's indexes are cached, and ours is built anew."""
    with open_cluster(table.dataset, {}, fresh=fresh) as database:
        cached_json(database.home / "items.json", lambda: _load(database, table))
        database.execute(DROP_FANNROUTE)
        builds = [database.build_once(each, name, each) for name, each in PEER_INDEXES.items()]
        database.execute("CREATE EXTENSION fannroute")
        builds.append(database.build(OUR_INDEX, "items_fannroute", OUR_INDEX))
        database.warm()
        yield database, builds
        database.execute(DROP_FANNROUTE)
