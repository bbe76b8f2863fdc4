"""How fast a table that has its indexes takes more rows, the VACUUM that follows included."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from time import perf_counter

from psycopg import pq

from bench.cache import progress
from bench.data.model import Dataset
from bench.errors import BenchError
from bench.scale.builds import DEFINITIONS, PEER_MEMORY
from bench.scale.sets import CHUNK_ROWS, LargeSet
from bench.scale.table import ample_buffers
from bench.systems import wire
from bench.systems.database import Database, open_cluster

SYSTEMS = {"no index": (), "fannroute": ("fannroute",), "pgvector": ("gin", "hnsw")}


@dataclass(frozen=True)
class Inserts:
    """One system's time for so many rows."""

    system: str
    method: str
    rows: int
    seconds: float
    vacuum_seconds: float

    @property
    def rate(self) -> float:
        """Rows per second, with the VACUUM."""
        return self.rows / (self.seconds + self.vacuum_seconds)


def _copy(database: Database, chunk: Dataset, first_id: int) -> Callable[[], None]:
    pieces = list(wire.copy_stream([chunk], first_id))

    def run() -> None:
        with database.connection.cursor().copy("COPY items FROM STDIN (FORMAT binary)") as copy:
            for piece in pieces:
                copy.write(piece)

    return run


def _singly(database: Database, chunk: Dataset, first_id: int) -> Callable[[], None]:
    connection, binary = database.connection.pgconn, int(pq.Format.BINARY)
    rows = [
        ((first_id + row).to_bytes(4), wire.int_array(chunk.labels[row]), wire.vector(vector))
        for row, vector in enumerate(chunk.vectors)
    ]

    def run() -> None:
        connection.prepare(b"", b"INSERT INTO items VALUES ($1, $2, $3)")
        for row in rows:
            result = connection.exec_prepared(b"", row, [binary] * len(row))
            if result.status != pq.ExecStatus.COMMAND_OK:
                raise BenchError(result.error_message.decode(errors="replace"))

    return run


METHODS = (("COPY", _copy, True), ("single", _singly, True), ("single, async", _singly, False))


def _timed(action: Callable[[], None]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def _measure(database: Database, source: LargeSet, system: str) -> Iterator[Inserts]:
    database.load(source.chunks())
    database.execute(f"""
        CREATE EXTENSION IF NOT EXISTS fannroute;
        SET maintenance_work_mem = '{PEER_MEMORY if system == "pgvector" else "64MB"}'""")
    for method in SYSTEMS[system]:
        database.execute(f"CREATE INDEX ON items USING {DEFINITIONS[method]}")
    for step, (method, prepare, synchronous) in enumerate(METHODS):
        progress(f"{source.name}: {method} inserts with {system}")
        first_id = source.rows + step * CHUNK_ROWS
        insert = prepare(database, source.chunk(first_id // CHUNK_ROWS), first_id)
        database.execute(f"SET synchronous_commit = {synchronous}; CHECKPOINT")
        seconds = _timed(insert)
        vacuum_seconds = _timed(lambda: database.execute("VACUUM items"))
        yield Inserts(system, method, CHUNK_ROWS, seconds, vacuum_seconds)


def time_inserts(source: LargeSet, system: str) -> list[Inserts]:
    """Load and index the set in a cluster of its own, and add a chunk by each method."""
    head = replace(source.head, name=f"{source.name}-inserts")
    with open_cluster(head, {**ample_buffers(source), "fsync": True}, fresh=True) as database:
        results = list(_measure(database, source, system))
        database.execute("DROP TABLE items")
    return results
