"""A throw-away cluster with the table `items`, and the writes to it."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import pq

from bench.data.model import Dataset
from bench.errors import BenchError
from bench.systems import wire
from bench.systems.database import Database
from cluster import Cluster, Connection, Settings

INDEX = "items_fannroute"

# Autovacuum's thresholds, delays and memory are the defaults.
SETTINGS: Settings = {
    "autovacuum_naptime": "5s",
    "shared_buffers": "2GB",
    "max_wal_size": "4GB",
    "max_parallel_workers_per_gather": 0,
    "max_parallel_maintenance_workers": 0,
    "jit": False,
    "fsync": False,
}


def create_index(database: Database, table: str = "items") -> None:
    """Index a table with the default options."""
    columns = f"embedding {database.operator_class}, labels"
    database.execute(f"CREATE INDEX {INDEX} ON {table} USING fannroute ({columns})")


@contextmanager
def indexed_table(rows: Dataset) -> Iterator[Database]:
    """Load the rows and index them; on leaving, verify the index."""
    with Cluster(SETTINGS) as cluster, cluster.connect(prepare_threshold=None) as connection:
        database = Database(rows, cluster.directory, cluster, connection)
        try:
            database.load()
            database.execute("CREATE EXTENSION fannroute; ALTER TABLE items ADD PRIMARY KEY (id)")
            create_index(database)
            yield database
            database.execute(f"RESET ALL; SELECT fannroute.verify('{INDEX}')")
        except (BenchError, psycopg.Error) as error:
            raise BenchError(f"{error}\nThe server's log:\n{cluster.log()[-5000:]}") from error


class Writer:
    """Writes rows of a data set, a transaction for each."""

    def __init__(self, connection: Connection, dataset: Dataset):
        self._connection, self._dataset = connection, dataset

    def insert(self, row: int) -> None:
        """Add a row."""
        self._run("INSERT INTO items VALUES ($1, $2, $3)", *self._fields(row))

    def update(self, old: int, new: int) -> None:
        """Turn one row into another."""
        sql = "UPDATE items SET (id, labels, embedding) = ($1, $2, $3) WHERE id = $4"
        self._run(sql, *self._fields(new), struct.pack(">i", old))

    def delete(self, row: int) -> None:
        """Remove a row."""
        self._run("DELETE FROM items WHERE id = $1", struct.pack(">i", row))

    def _fields(self, row: int) -> tuple[bytes, bytes, bytes]:
        labels, vector = self._dataset.labels[row], self._dataset.vectors[row]
        return struct.pack(">i", row), wire.int_array(labels), wire.vector(vector)

    def _run(self, sql: str, *parameters: bytes) -> None:
        formats = [int(pq.Format.BINARY)] * len(parameters)
        result = self._connection.pgconn.exec_params(sql.encode(), parameters, None, formats)
        if result.command_tuples != 1:
            raise BenchError(f"{sql}\n{result.error_message.decode(errors='replace')}")
