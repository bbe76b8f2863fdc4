"""Makes the networks that the library ships, with the server's own trainer."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from bench.cache import progress
from bench.data.model import Vectors
from bench.routing.lessons import INPUTS, Lessons
from bench.routing.records import Record
from cluster import Cluster, Connection

WEIGHTS = Path("src/router/weights.inc")
HEADER = "/* Written by `make bench BENCH=routing BENCH_ARGS=weights`; see docs/router.md. */\n"
MOST_EXAMPLES = 250_000
# Each set has one mean LID, by which a network could tell the sets apart. This blurs it.
LID_NOISE = 0.5
FLOAT4_OID = 700


@contextmanager
def trainer() -> Iterator[Connection]:
    """Start an empty server."""
    with Cluster({}) as cluster, cluster.connect() as connection:
        connection.execute("CREATE EXTENSION fannroute CASCADE")
        yield connection


def training_examples(records: Sequence[Record], engine: str) -> Lessons:
    """Return a sample of an engine's lessons from all the records."""
    rng = np.random.default_rng(0)
    lessons = Lessons.join(each.lessons.where(each.lessons.engine == engine) for each in records)
    lessons = lessons.where(rng.permutation(len(lessons.query))[:MOST_EXAMPLES])
    lessons.inputs[:, INPUTS["lid"]] += rng.normal(0, LID_NOISE, (len(lessons.query), 1))
    return lessons


def fit(connection: Connection, inputs: Vectors, recalls: Vectors, seed: int = 0) -> Vectors:
    """Return the weights of a new network."""
    rows = np.column_stack([inputs, recalls]).astype(">f4").view(">i4")
    header = np.array([2, 0, FLOAT4_OID, rows.shape[0], 1, rows.shape[1], 1], ">i4")
    sized = np.column_stack([np.full(rows.size, 4), rows.ravel()]).astype(">i4")
    result = connection.pgconn.exec_params(
        f"SELECT unnest(fannroute.fit($1, {seed}))".encode(),
        [header.tobytes() + sized.tobytes()],
        param_formats=[1],
    )
    assert result.ntuples > 0, result.error_message
    return np.array([float(result.get_value(i, 0) or b"") for i in range(result.ntuples)], "f4")


def _block(engine: str, weights: Vectors) -> str:
    numbers = " ".join(f"{round(weight, 4) + 0:g}," for weight in weights.tolist())
    return f'{{"{engine}", {{\n{textwrap.fill(numbers, 120, break_on_hyphens=False)}\n}}}},\n'


def write_weights(records: Sequence[Record], engines: Sequence[str]) -> None:
    """Replace these engines' networks, or all if none is named, and leave the others."""
    found = re.finditer(r'\{"(\w+)", \{\n.*?\}\},\n', WEIGHTS.read_text(), re.DOTALL)
    blocks = {block[1]: block[0] for block in found}
    with trainer() as connection:
        for engine in engines or sorted({*np.concatenate([r.lessons.engine for r in records])}):
            progress(f"fitting {engine}")
            examples = training_examples(records, engine)
            blocks[engine] = _block(engine, fit(connection, examples.inputs, examples.recall))
    WEIGHTS.write_text(HEADER + "".join(blocks[engine] for engine in sorted(blocks)))
