"""Reuse the pages of `items`' index under a reader, on the primary or on a standby.

Nothing is deleted, so a standby has no reason to cancel the reader.
"""

import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from cluster import Connection
from stress import COMPACT, index_pages, insert_sql, prefer_index, repeating, scaled, seeded
from vectors import ENGINES, Search, exact, routed, scanning, value

# The reader may be stopped with a page locked, which the writer or replay then waits for.
LONGEST_STOP = 2


def _rewrite(writer: Connection, catch_up: Callable[[], None]) -> None:
    """The second merge takes the pages that the first gave up. The new rows have no vector."""
    for _ in range(2):
        writer.execute(f"INSERT INTO items (id) SELECT max(id) + 1 FROM items; {COMPACT}")
    catch_up()


def overtake_cursor(writer: Connection, reader: Connection, catch_up: Callable[[], None]) -> None:
    """An open cursor goes on to give its snapshot's rows, once each and in order."""
    writer.execute(insert_sql(100_000, 1000))
    catch_up()
    search = Search(limit="ALL")
    expected = exact(prefer_index(reader), search.sql)
    sizes = []
    with scanning(reader), reader.cursor("nearest") as cursor:
        found = cursor.execute(search.sql).fetchmany(1)
        for count in (200, 1000, len(expected)):
            _rewrite(writer, catch_up)
            sizes.append(index_pages(writer))
            found += cursor.fetchmany(count)
    assert [distance for _, distance in found] == [distance for _, distance in expected]
    assert sorted(id for id, _ in found) == sorted(id for id, _ in expected)
    assert sizes[-1] < 1.5 * sizes[0], "the cursor kept pages from being reused"


def overtake_searches(writer: Connection, reader: Connection, catch_up: Callable[[], None]) -> None:
    """A backend is stopped at random, mostly inside a search, while its segment is replaced."""
    inner = Search(query="probe.v", where="labels && '{1,2,3}'").sql
    query = f"""SELECT probe.id, array_agg(distance ORDER BY distance)
                FROM items AS probe, LATERAL ({inner}) AS nearest
                WHERE probe.id <= 100 GROUP BY probe.id ORDER BY probe.id"""
    expected = exact(prefer_index(reader), query)
    chance, pid = seeded("overtake"), value(reader, "SELECT pg_backend_pid()")

    def search() -> None:
        route = chance.choice(ENGINES)
        # A great effort keeps the backend in the index, rather than in the heap.
        reader.execute(f"SET fannroute.engine = {route}; SET fannroute.effort = 1000")
        found = routed(reader, query)
        assert [len(row[1]) for row in found] == [len(row[1]) for row in expected]
        hits = sum(len({*a[1]} & {*b[1]}) for a, b in zip(found, expected, strict=True))
        assert found == expected if route == "prefilter" else hits >= 8 * len(expected), route

    with repeating(search), ThreadPoolExecutor(1) as pool:
        for _ in range(scaled(5, 200)):
            time.sleep(chance.uniform(0.01, 0.05))
            os.kill(pid, signal.SIGSTOP)
            try:
                rewriting = pool.submit(_rewrite, writer, catch_up)
                wait([rewriting], LONGEST_STOP)
            finally:
                os.kill(pid, signal.SIGCONT)
            rewriting.result()
