"""How long single inserts take, those that seal and merge included."""

import gc
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from time import perf_counter

import numpy as np

from bench.cache import progress
from bench.churn.stream import Stream
from bench.churn.table import Writer, indexed_table
from bench.data.model import Dataset, Reals


def _time_inserts(writer: Writer, rows: Iterable[int]) -> Reals:
    seconds = []
    gc.disable()
    try:
        for row in rows:
            start = perf_counter()
            writer.insert(row)
            seconds.append(perf_counter() - start)
    finally:
        gc.enable()
    return np.array(seconds)


def measure_stalls(source: Dataset, *, rows: int, inserts: int) -> dict[str, Reals]:
    """Return each insert's seconds: alone, then while VACUUM merges what those left."""
    stream = Stream(source, rows + 2 * inserts, rows)
    with (
        indexed_table(stream.head(rows)) as database,
        database.cluster.connect() as connection,
        ThreadPoolExecutor(1) as pool,
    ):
        progress(f"{source.name}: timing inserts")
        database.execute("CHECKPOINT")
        writer = Writer(connection, stream.dataset)
        alone = _time_inserts(writer, range(rows, rows + inserts))
        vacuum = pool.submit(database.execute, "VACUUM items")
        rest = range(rows + inserts, rows + 2 * inserts)
        beside = _time_inserts(writer, takewhile(lambda _: not vacuum.done(), rest))
        vacuum.result()
    return {"alone": alone, "during VACUUM": beside}
