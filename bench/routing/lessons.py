"""What each route does for each query, and what the networks are told of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.model import Integers, Vectors, Workload
from bench.systems.client import CONDITIONS
from bench.systems.database import Database

INDEX = "items_fannroute"
# Positions among a network's inputs; see src/router/inputs.c.
INPUTS = {
    "table B": [0, 1, 2, 3, 5, 6, 7],
    "effort": [4],
    "selectivity": [8],
    "lid": [9],
    "predicate": [10, 11, 12, 13, 14],
    "k": [15],
    "survey": list(range(16, 27)),
}


@dataclass(frozen=True, eq=False)
class Lessons:
    """A row per query and route."""

    query: Integers
    engine: NDArray[np.str_]
    effort: Integers
    seconds: Vectors
    recall: Vectors
    inputs: Vectors

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the columns by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def where(self, rows: NDArray[Any]) -> "Lessons":
        """Return some of the rows."""
        return Lessons(**{name: column[rows] for name, column in self.arrays().items()})

    @classmethod
    def join(cls, parts: Iterable["Lessons"]) -> "Lessons":
        """Return the rows of all the parts."""
        columns = [part.arrays() for part in parts]
        return cls(**{name: np.concatenate([c[name] for c in columns]) for name in columns[0]})


def query_texts(database: Database, workload: Workload, limits: Iterable[int]) -> list[str]:
    """Return a workload's queries with their values written out, each under its own LIMIT."""
    return [
        f"SELECT id FROM items WHERE {CONDITIONS[workload.predicate]}".replace(
            "$2", f"'{{{','.join(map(str, workload.filters[query]))}}}'"
        )
        + f" ORDER BY embedding {database.operator} '{workload.vectors[query].tolist()}' LIMIT {k}"
        for query, k in zip(range(len(workload)), limits, strict=False)
    ]


def store_queries(database: Database, texts: Sequence[str]) -> None:
    """Make them the rows of the temporary table `queries`."""
    database.execute("DROP TABLE IF EXISTS queries; CREATE TEMP TABLE queries (query text)")
    database.execute("ALTER TABLE queries ALTER query SET STORAGE EXTERNAL")
    with database.connection.cursor() as cursor, cursor.copy("COPY queries FROM STDIN") as copy:
        for text in texts:
            copy.write_row([text])


def take_lessons(database: Database, texts: Sequence[str] | None) -> Lessons:
    """Run every route on these queries or, if there are none, on those that the server samples."""
    if texts:
        store_queries(database, texts)
    sql = "SELECT query, engine, effort, seconds, recall, array_send(inputs)"
    rows = database.connection.execute(
        f"{sql} FROM fannroute.lessons(%s::regclass, %s::regclass)".encode(),
        (INDEX, "queries" if texts else None),
        binary=True,
    ).fetchall()
    query, engine, effort, seconds, recall, packed = zip(*rows, strict=True)
    # After five words of header, each element has its length before it.
    words = np.frombuffer(b"".join(packed), ">f4").reshape(len(rows), -1)
    reals = [np.array(column, np.float32) for column in (seconds, recall, words[:, 6::2])]
    return Lessons(np.array(query), np.array(engine), np.array(effort), *reals)
