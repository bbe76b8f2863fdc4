"""What building an index costs in time, memory and space."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter

from bench.cache import cached_json, progress
from bench.errors import BenchError
from bench.scale.sets import LargeSet
from bench.scale.table import ample_buffers, open_table
from bench.systems.database import DROP_FANNROUTE, Database

SAMPLE_SECONDS = 0.02
MOST_WAITING = 1 / 3
DEFINITIONS = {
    "fannroute": "fannroute (embedding, labels)",
    "gin": "gin (labels)",
    "btree": "btree (labels)",
    "hnsw": "hnsw (embedding vector_l2_ops)",
}
# Enough to keep the whole graph in memory.
PEER_MEMORY = "4GB"


@dataclass(frozen=True)
class Cost:
    """CPU time and memory are those of the backend and its workers together."""

    method: str
    memory_setting: str
    workers: int
    # None if other work took the CPU for much of it.
    seconds: float | None
    cpu_seconds: float
    peak_bytes: int
    size_bytes: int


def _cpu_seconds(database: Database) -> float:
    """Workers that have ended are charged to the postmaster."""
    fields = Path(f"/proc/{database.cluster.pid}/stat").read_text().rpartition(")")[2].split()
    return database.backend_seconds() + sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")


def _seconds_waiting_for_cpu(database: Database) -> float:
    return int(Path(f"/proc/{database.pid}/schedstat").read_text().split()[1]) / 1e9


def _server_processes(database: Database) -> set[int]:
    pid = database.cluster.pid
    return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def _private_bytes(pids: set[int]) -> Iterator[int]:
    for pid in pids:
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    yield 1024 * int(line.split()[1])


def measure_build(database: Database, method: str, *, memory: str, workers: int) -> Cost:
    """Create an index on `items`. The peak is of resident memory apart from shared buffers."""
    name, definition = f"items_{method}", DEFINITIONS[method]
    progress(f"{database.dataset.name}: building {name} in {memory}, {workers=}")
    database.execute(f"""
        DROP INDEX IF EXISTS {name};
        SET maintenance_work_mem = '{memory}';
        SET max_parallel_maintenance_workers = {workers}""")
    others = _server_processes(database) - {database.pid}
    waiting_before = _seconds_waiting_for_cpu(database)
    peak, cpu_before, start = 0, _cpu_seconds(database), perf_counter()
    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(database.execute, f"CREATE INDEX {name} ON items USING {definition}")
        try:
            while not wait([build], SAMPLE_SECONDS).done:
                peak = max(peak, sum(_private_bytes(_server_processes(database) - others)))
        except KeyboardInterrupt:
            database.connection.cancel()
            raise
        build.result()
    seconds, cpu_seconds = perf_counter() - start, _cpu_seconds(database) - cpu_before
    disturbed = _seconds_waiting_for_cpu(database) - waiting_before > MOST_WAITING * seconds
    database.execute("CHECKPOINT")
    size = database.value(f"SELECT pg_relation_size('{name}')")
    return Cost(method, memory, workers, None if disturbed else seconds, cpu_seconds, peak, size)


def has_index(database: Database, method: str) -> bool:
    """Say whether an earlier stage has built this index."""
    return bool(database.value(f"SELECT to_regclass('items_{method}') IS NOT NULL"))


def require_our_index(database: Database) -> None:
    """Fail unless the stage `builds` has run."""
    if not has_index(database, "fannroute"):
        raise BenchError(f"{database.dataset.name} has no index yet; run the stage `builds` first")


def build_peers(source: LargeSet, methods: Sequence[str]) -> list[Cost]:
    """Build those of these indexes that the cluster lacks; return the costs of all that it has."""
    with open_table(source, ample_buffers(source)) as (database, _):

        def cost(method: str) -> Cost:
            def build() -> dict[str, object]:
                return asdict(measure_build(database, method, memory=PEER_MEMORY, workers=0))

            return Cost(**cached_json(database.home / f"cost-items_{method}.json", build))

        return [
            cost(each)
            for each in ("gin", "btree", "hnsw")
            if each in methods or has_index(database, each)
        ]


def build_ours(source: LargeSet, memory: str, workers: int) -> Cost:
    """Replace our index, from a table that has just been read and in a new backend."""
    with open_table(source, ample_buffers(source)) as (database, _):
        database.execute(f"{DROP_FANNROUTE}; CREATE EXTENSION fannroute; CHECKPOINT")
        database.execute("""
            SELECT pg_prewarm(relation, 'read')
            FROM pg_class, unnest(ARRAY[oid, reltoastrelid]) AS relation
            WHERE oid = 'items'::regclass""")
        return measure_build(database, "fannroute", memory=memory, workers=workers)
