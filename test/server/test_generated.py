"""Random queries of every shape on random tables, against PostgreSQL's own exact plans."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import mean

import psycopg
import pytest

from cluster import Connection
from generator.queries import LOCKED, Query, QueryMaker
from generator.schema import Schema
from stress import Connect, scaled, seeded
from vectors import Row, exact, rank, scan_count

ROUNDS = 3
QUERIES_PER_ROUND = scaled(40, 100)
DEFAULT_TARGET = 0.95
CARELESS_TARGET = 0.3


def by_probe(rows: Iterable[Row]) -> dict[int, list[Row]]:
    """Rows as (id, sort key, ...), with a key under which NaN equals NaN."""
    groups = defaultdict(list)
    for probe, n, key, *others in rows:
        groups[probe].append((n, rank(key), *others))
    return groups


def compare(query: Query, found: list[Row], everything: list[Row], *, exactly: bool) -> float:
    """Assert that no row is wrong, missing or out of order; return the recall."""

    def sort_key(row: Row) -> Row:
        return row[:2] if query.sorts_by_id else row[1:2]

    # Tied rows share a place.
    place: dict[Row, int] = {}
    for number, row in enumerate(everything):
        place.setdefault(sort_key(row), number)

    def limited(rows: list[Row]) -> list[Row]:
        head = rows[: query.limit]
        if query.with_ties and head:
            head += [row for row in rows[len(head) :] if sort_key(row) == sort_key(head[-1])]
        return head

    assert not Counter(row[:2] for row in found) - Counter(row[:2] for row in everything)
    expected = limited(everything[query.offset :])
    places = [place[sort_key(row)] for row in found]
    assert places == sorted(places), "out of order"
    assert found == limited(found), "too many rows"
    assert len(found[: query.limit]) == len(expected[: query.limit]), "too few rows"
    if exactly or query.limit is None:
        assert places == [place[sort_key(row)] for row in expected], "not exact"
        assert [row[2:] for row in found] == [row[2:] for row in expected]
    return mean(each <= place[sort_key(expected[-1])] for each in places) if found else 1


def draw_settings(schema: Schema, chance: random.Random) -> dict[str, object]:
    target = chance.choice([1, DEFAULT_TARGET, CARELESS_TARGET])
    settings: dict[str, object] = {
        "fannroute.recall_target": target,
        # On tables this small, nothing else makes a search miss many rows.
        "fannroute.effort": int(target == CARELESS_TARGET),
        "plan_cache_mode": chance.choice(["force_custom_plan", "force_generic_plan"]),
        # The table has no B-tree or GIN index, so this leaves only our scan.
        "enable_seqscan": chance.random() < 0.3,
    }
    if chance.random() < 0.2:
        settings["fannroute.engine"] = schema.engine
    if chance.random() < 0.1:
        settings["work_mem"] = "64kB"
    if chance.random() < 0.1:
        settings |= {"role": schema.reader, "app.tenant": chance.choice([0, 1, 30, 99])}
    return settings


def run(conn: Connection, query: Query) -> list[Row]:
    rows: list[Row] = []
    for statement, parameters in query.statements:
        cursor = psycopg.RawCursor(conn).execute(statement, parameters or None)
        rows += cursor.fetchall() if cursor.description else []
    return rows


def check_query(conn: Connection, query: Query, settings: dict[str, object]) -> list[float]:
    """Return the recall for each probe."""
    with conn.transaction(force_rollback=True):
        for name, setting in settings.items():
            conn.execute("SELECT set_config(%s, %s, true)", [name, str(setting)])
        before = scan_count(conn)
        found = by_probe(run(conn, query))
        ran = scan_count(conn) > before
        conn.execute("SET LOCAL enable_seqscan = on; SET LOCAL work_mem = '16MB'")
        everything = by_probe(exact(conn, query.unlimited))

    if query.routable is False:
        assert not ran
    elif query.routable and found and (query.easy or not settings["enable_seqscan"]):
        assert ran, "our scan did not run"
    exactly = settings["fannroute.recall_target"] == 1
    probes = {*found, *everything}
    return [compare(query, found[each], everything[each], exactly=exactly) for each in probes]


@pytest.mark.parametrize("number", range(scaled(6, 48)))
def test_generated_queries(connect: Connect, number: int) -> None:
    conn, other = connect(prepare_threshold=None), connect()
    conn.execute("SET jit = off")
    schema, chance = Schema(conn, number), seeded(f"queries {number}")
    recalls = []
    for _ in range(ROUNDS):
        with other.transaction():
            other.execute(f"SELECT FROM items WHERE {LOCKED} FOR KEY SHARE")
            for _ in range(QUERIES_PER_ROUND):
                query, settings = QueryMaker(schema, chance).make(), draw_settings(schema, chance)
                try:
                    found = check_query(conn, query, settings)
                except (AssertionError, psycopg.Error) as error:
                    error.add_note(f"{settings}\n{query.statements}")
                    raise
                # A miss shifts every later row, so the target is not one for a page by itself.
                if settings["fannroute.recall_target"] == DEFAULT_TARGET and not query.offset:
                    recalls += found
        schema.change()
    assert mean(recalls) >= 0.9
