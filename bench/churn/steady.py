"""Paced inserts, updates and deletes, with no maintenance but autovacuum's."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np

from bench.cache import progress
from bench.churn.probe import Probe, probe
from bench.churn.stream import Stream
from bench.churn.table import Writer, indexed_table
from bench.data.model import Dataset
from cluster import Cluster


@dataclass(frozen=True)
class Interval:
    """The state at the end of an interval; the counts run from the start."""

    minutes: float
    writes: int
    vacuums: int
    probe: Probe


class Churn:
    """Each step inserts a row, replaces a random one, and deletes the oldest."""

    def __init__(self, stream: Stream, rows: int):
        self.writes = 0
        self.stop = threading.Event()
        self._stream, self._rows = stream, rows

    def run(self, cluster: Cluster, steps_per_second: float) -> None:
        """Write until stopped, or until the stream ends."""
        length = len(self._stream.dataset.vectors)
        live = np.arange(length) < self._rows
        rng, oldest, start = np.random.default_rng(0), 0, time.monotonic()
        with cluster.connect() as connection:
            writer = Writer(connection, self._stream.dataset)
            for step, new in enumerate(range(self._rows, length - 1, 2)):
                if self.stop.wait(start + step / steps_per_second - time.monotonic()):
                    return
                writer.insert(new)
                while not live[old := int(rng.integers(oldest, new))]:
                    pass
                writer.update(old, new + 1)
                live[[new, new + 1, old]] = True, True, False
                while not live[oldest]:
                    oldest += 1
                writer.delete(oldest)
                live[oldest] = False
                self.writes += 3


def measure_steady(
    source: Dataset, *, rows: int, minutes: float, intervals: int, rate: float, queries: int
) -> list[Interval]:
    """Churn at `rate` writes a second, and probe the index before and after each interval."""
    # Rows for two minutes more, so that the last probe also meets writes.
    stream = Stream(source, rows + 2 * math.ceil(60 * (minutes + 2) * rate / 3), rows)
    churn, rng = Churn(stream, rows), np.random.default_rng(1)
    with indexed_table(stream.head(rows)) as database, ThreadPoolExecutor(1) as pool:
        results = [Interval(0, 0, 0, probe(database, stream, rng, queries))]
        start = time.monotonic()
        writing = pool.submit(churn.run, database.cluster, rate / 3)
        try:
            for number in range(1, intervals + 1):
                due = start + 60 * minutes * number / intervals
                if wait([writing], max(0, due - time.monotonic())).done:
                    writing.result()
                elapsed, writes = (time.monotonic() - start) / 60, churn.writes
                vacuums = database.value("SELECT pg_stat_get_autovacuum_count('items'::regclass)")
                found = probe(database, stream, rng, queries)
                results.append(Interval(elapsed, writes, vacuums, found))
                own, fresh = found.own, found.fresh
                progress(
                    f"minute {elapsed:.1f}: recall {own.recall:.3f}, {own.wrong} wrong,"
                    f" {own.short} short, time x{own.microseconds / fresh.microseconds:.2f},"
                    f" size x{own.size_bytes / fresh.size_bytes:.2f}, {found.segments} segments"
                )
        finally:
            churn.stop.set()
        writing.result()
    return results
