"""A cached cluster per data set, whose table `items` holds the rows."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from subprocess import check_output
from typing import Any

import psycopg

from bench.cache import cache_path, cached_json, progress
from bench.data.model import Dataset
from bench.errors import BenchError
from bench.measure import Build
from bench.systems import wire
from cluster import Cluster, Connection, Settings

OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>"}
MEGABYTE = 2**20
DROP_FANNROUTE = "DROP EXTENSION IF EXISTS fannroute CASCADE"


class KeptCluster(Cluster):
    """A cluster whose data directory is a link to one that outlives it."""

    def __init__(self, home: Path, settings: Settings):
        self._kept = home / "data"
        self._original_conf = home / "postgresql.conf"
        super().__init__(settings)

    def _initdb(self) -> None:
        if not self._original_conf.exists():
            shutil.rmtree(self._kept, ignore_errors=True)
            self._kept.mkdir(mode=0o700)
            owner = self.directory.stat()
            os.chown(self._kept, owner.st_uid, owner.st_gid)
        self.data.symlink_to(self._kept)
        if self._original_conf.exists():
            shutil.copyfile(self._original_conf, self.data / "postgresql.conf")
        else:
            super()._initdb()
            shutil.copyfile(self.data / "postgresql.conf", self._original_conf)

    def destroy(self) -> None:
        self.stop()
        super().destroy()


class Database:
    """One connection to a loaded data set."""

    def __init__(self, dataset: Dataset, home: Path, cluster: Cluster, connection: Connection):
        self.dataset = dataset
        self.home = home
        self.cluster = cluster
        self.connection = connection
        self.pid = connection.info.backend_pid
        self.operator = OPERATORS[dataset.metric]
        self.operator_class = f"vector_{dataset.metric}_ops"

    def execute(self, statement: str) -> None:
        """Run statements that return nothing of interest."""
        self.connection.execute(statement.encode())

    def value(self, query: str) -> Any:
        """Return the first column of a query's first row."""
        return self.connection.execute(query.encode()).fetchall()[0][0]

    def versions(self) -> str:
        """Name the server and pgvector."""
        pgvector = self.value("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
        return f"PostgreSQL {self.value('SHOW server_version')}, pgvector {pgvector}"

    def build(self, label: str, name: str, definition: str) -> Build:
        """Create an index on `items`, and measure what that cost."""
        progress(f"{self.dataset.name}: building {label}")
        self.execute(f"RESET ALL; DROP INDEX IF EXISTS {name}")
        before = self.backend_seconds()
        self.execute(f"CREATE INDEX {name} ON items USING {definition}")
        spent = self.backend_seconds() - before
        return Build(label, spent, self.value(f"SELECT pg_relation_size('{name}')"))

    def build_once(self, label: str, name: str, definition: str) -> Build:
        """Like `build`, for an index that stays in the cached cluster."""

        def make() -> dict[str, Any]:
            build = self.build(label, name, definition)
            self.execute("CHECKPOINT")
            return asdict(build)

        return Build(**cached_json(self.home / f"{name}.json", make))

    def warm(self) -> None:
        """Read the table, its TOAST table and all their indexes into shared buffers."""
        self.execute("""
            WITH heaps AS (
                SELECT unnest(ARRAY[oid, reltoastrelid]) AS oid FROM pg_class
                WHERE oid = 'items'::regclass)
            SELECT pg_prewarm(oid) FROM (
                TABLE heaps UNION SELECT indexrelid FROM pg_index JOIN heaps ON indrelid = oid
            ) AS relations""")

    def load(self, parts: Iterable[Dataset] | None = None) -> int:
        """Create the table and fill it, from `parts` if given; return its bytes, with TOAST."""
        progress(f"{self.dataset.name}: loading the table")
        self.execute("CREATE EXTENSION IF NOT EXISTS vector")
        self.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        with self.connection.transaction(), self.connection.cursor() as cursor:
            self.execute(f"""
                DROP TABLE IF EXISTS items;
                CREATE TABLE items (
                    id int NOT NULL,
                    labels int[] NOT NULL,
                    embedding vector({self.dataset.vectors.shape[1]}) NOT NULL)""")
            with cursor.copy("COPY items FROM STDIN (FORMAT binary, FREEZE)") as copy:
                for chunk in wire.copy_stream(parts or [self.dataset]):
                    copy.write(chunk)
        self.execute("VACUUM ANALYZE items")
        return int(self.value("SELECT pg_table_size('items')"))

    def backend_seconds(self) -> float:
        """Return the CPU time that the backend has used."""
        # The clock that Linux's clock_getcpuclockid() would name.
        return time.clock_gettime(~self.pid << 3 | 2)

    def cpu_seconds(self) -> float:
        """Return that of the client and its backend, which other work hardly disturbs."""
        return time.process_time() + self.backend_seconds()


def _settings(dataset: Dataset) -> Settings:
    # Enough for one copy of the rows, even when they fill half of each page.
    copy = 2 * (dataset.vectors.nbytes + 256 * len(dataset.vectors)) // MEGABYTE + 64
    return {
        "shared_buffers": f"{3 * copy}MB",
        "maintenance_work_mem": f"{copy}MB",
        "work_mem": "64MB",
        "max_parallel_workers_per_gather": 0,
        "max_parallel_maintenance_workers": 0,
        "jit": False,
        "autovacuum": False,
        "fsync": False,
    }


def _major_version() -> str:
    if not shutil.which("postgres"):
        raise BenchError("no `postgres` on PATH; run the benchmark with `make bench`")
    return check_output(["postgres", "--version"], text=True).split()[2].partition(".")[0]


@contextmanager
def open_cluster(
    dataset: Dataset, settings: Settings, *, fresh: bool = False
) -> Iterator[Database]:
    """Start the data set's cluster, as the last run left it unless `fresh`."""
    home = cache_path("databases", f"{dataset.key}-pg{_major_version()}")
    with home.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BenchError(f"another run is using {home}") from error
        if fresh:
            shutil.rmtree(home, ignore_errors=True)
        home.mkdir(exist_ok=True)
        with (
            KeptCluster(home, {**_settings(dataset), **settings}) as cluster,
            cluster.connect(prepare_threshold=None) as connection,
        ):
            try:
                yield Database(dataset, home, cluster, connection)
            except (BenchError, psycopg.Error) as error:
                # The log is about to be deleted, and it alone explains a crash.
                log = f"\nThe server's log:\n{cluster.log()}" if connection.broken else ""
                raise BenchError(f"{error}{log}") from error


@contextmanager
def open_database(dataset: Dataset, *, fresh: bool = False) -> Iterator[Database]:
    """Start the data set's cluster, loading it if it is new or `fresh`."""
    with open_cluster(dataset, {}, fresh=fresh) as database:
        cached_json(database.home / "items.json", database.load)
        # An index left by an interrupted run may be of an older format.
        database.execute(DROP_FANNROUTE)
        yield database
        database.execute(DROP_FANNROUTE)
