"""An index made on an empty table, which is then loaded and left to autovacuum."""

import time
from dataclasses import dataclass

import numpy as np

from bench.cache import progress
from bench.churn.probe import Probe, probe
from bench.churn.stream import Stream
from bench.churn.table import indexed_table
from bench.data.model import Dataset
from bench.systems import wire
from cluster import wait_until

AUTOVACUUM_TIMEOUT = 1800


@dataclass(frozen=True)
class Loaded:
    """The index straight after the load, and after autovacuum's visit."""

    before: Probe
    after: Probe
    waited_seconds: float


def measure_loaded(source: Dataset, *, rows: int, queries: int) -> Loaded:
    """Load by one COPY, and wait."""
    stream = Stream(source, rows, rows)
    with indexed_table(stream.head(0)) as database:
        progress(f"{source.name}: loading the indexed table")
        # Held back only so that the first probe sees the inserter's work alone.
        database.execute("ALTER TABLE items SET (autovacuum_enabled = off)")
        with database.connection.cursor().copy("COPY items FROM STDIN (FORMAT binary)") as copy:
            for chunk in wire.copy_stream([stream.dataset]):
                copy.write(chunk)
        before = probe(database, stream, np.random.default_rng(1), queries)

        progress(f"{source.name}: waiting for autovacuum")
        database.execute("ALTER TABLE items RESET (autovacuum_enabled)")
        start = time.monotonic()
        visited = """
            SELECT autovacuum_count > 0 AND autoanalyze_count > 0
            FROM pg_stat_user_tables, pg_sleep(0.5) WHERE relname = 'items'"""
        wait_until(lambda: database.value(visited), "autovacuum", AUTOVACUUM_TIMEOUT)
        waited = time.monotonic() - start
        return Loaded(before, probe(database, stream, np.random.default_rng(1), queries), waited)
