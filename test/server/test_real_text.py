"""Recall on real embeddings, whose labels follow their geometry: the demo's sample."""

import gzip
import random
import statistics
from pathlib import Path

from cluster import Connection
from vectors import Search, routed, settings, text

SAMPLE = Path(__file__).parents[2] / "bench" / "demo" / "sample"
QUERIES = 400


def lines(name: str) -> list[str]:
    return gzip.decompress((SAMPLE / f"{name}.gz").read_bytes()).decode().splitlines()


def test_filters_unrelated_to_the_query_meet_the_target(conn: Connection) -> None:
    labels = [line.rpartition("\t")[2] for line in lines("items")]
    vectors = [text([int(digit) - 4 for digit in line]) for line in lines("vectors")]
    chance = random.Random(0)
    held_out = set(chance.sample(range(len(vectors)), QUERIES))
    conn.execute("CREATE TABLE items (id int, labels int[], v vector(384))")
    with conn.cursor().copy("COPY items FROM STDIN") as copy:
        for n in sorted(set(range(len(vectors))) - held_out):
            copy.write_row((n, labels[n], vectors[n]))
    conn.execute("CREATE INDEX ON items USING fannroute (v vector_cosine_ops, labels)")

    recalls = []
    for n in sorted(held_out):
        wanted = chance.choices(chance.choice(labels).strip("{}").split(","), k=2)
        where = f"labels && '{{{','.join(wanted)}}}'"
        query = Search(where, query=f"'{vectors[n]}'", operator="<=>").sql
        with settings(conn, {"fannroute.recall_target": 1}):
            _, last = routed(conn, query)[-1]
        recalls.append(statistics.mean(distance <= last for _, distance in routed(conn, query)))
    assert statistics.mean(recalls) >= 0.95
