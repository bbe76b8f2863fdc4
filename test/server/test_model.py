"""Random writes, maintenance and searches from several connections at once.

The seed fixes what each connection does, but not how they interleave.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import IsolationLevel

from cluster import Connection
from stress import (
    CALIBRATE,
    COMPACT,
    FILTERS,
    INDEX,
    LONG_ROW_LABELS,
    VERIFY,
    Connect,
    check_rows,
    prefer_index,
    repeating,
    scaled,
    seeded,
)
from vectors import DIMS, OPERATORS, ROUTES, Search, check, check_exact, create, labels, point, text

CLIENTS = 3
ROWS_PER_CLIENT = 600
IDS_PER_CLIENT = 10_000_000
MAINTENANCE = ("VACUUM items", "VACUUM items", "ANALYZE items", COMPACT, CALIBRATE, VERIFY, VERIFY)


class Client:
    """Writes only its own rows, so it knows what they are and waits for nobody."""

    def __init__(self, conn: Connection, number: int, metric: str):
        self.conn = prefer_index(conn)
        self.conn.isolation_level = IsolationLevel.REPEATABLE_READ
        self.random = seeded(f"{metric} {number}")
        self.operator = OPERATORS[metric]
        self.next_id = number * IDS_PER_CLIENT
        self.rows: dict[int, list[int]] = {}
        self.recalls: list[float] = []

    def run(self, transactions: int) -> None:
        for _ in range(transactions):
            self.transaction()

    def transaction(self) -> None:
        """Or a savepoint, within one."""
        before, roll_back = dict(self.rows), self.random.random() < 0.2
        with self.conn.transaction(force_rollback=roll_back):
            grow = self.insert if len(self.rows) < ROWS_PER_CLIENT else self.delete
            steps = [
                grow,
                grow,
                self.update,
                self.touch,
                self.search,
                self.search,
                self.transaction,
            ]
            for step in self.random.choices(steps, k=self.random.randint(1, 5)):
                step()
        if roll_back:
            self.rows = before

    def insert(self) -> None:
        with self.conn.cursor().copy("COPY items (id, labels, v) FROM STDIN") as copy:
            for _ in range(self.random.choice((1, 5, 40, 300))):
                self.next_id += 1
                self.rows[self.next_id] = self.some_labels()
                copy.write_row((self.next_id, self.rows[self.next_id], self.some_vector()))

    def update(self) -> None:
        for row in self.some_rows(20):
            self.rows[row] = self.some_labels()
            change = "UPDATE items SET labels = %s, v = %s WHERE id = %s"
            self.conn.execute(change, [self.rows[row], self.some_vector(), row])

    def touch(self) -> None:
        """The column is not indexed, so this makes HOT chains."""
        self.conn.execute("UPDATE items SET cluster = 1 WHERE id = ANY (%s)", [self.some_rows(50)])

    def delete(self) -> None:
        rows = self.some_rows(300)
        self.conn.execute("DELETE FROM items WHERE id = ANY (%s)", [rows])
        for row in rows:
            del self.rows[row]

    def search(self) -> None:
        search = Search(
            where=self.random.choice(
                (*FILTERS, "labels = '{1}'", "labels && '{3}' AND id % 7 = 0")
            ),
            limit=self.random.choice((1, 10, 10, 100)),
            query=f"'{point(self.random.getrandbits(30))}'",
            operator=self.operator,
        )
        self.conn.execute(f"SET fannroute.engine = {self.random.choice(ROUTES)}")
        self.recalls.append(check(self.conn, search))
        if self.random.random() < 0.3:
            check_exact(self.conn, search)
        if self.random.random() < 0.1:
            check_rows(self.conn, search)

    def some_rows(self, most: int) -> list[int]:
        return self.random.sample(
            list(self.rows), min(self.random.randint(1, most), len(self.rows))
        )

    def some_labels(self) -> list[int]:
        many = self.random.randint(1, 3) * LONG_ROW_LABELS if self.random.random() < 0.01 else 0
        return [*labels(self.random.getrandbits(30)), *range(100, 100 + many)]

    def some_vector(self) -> str | None:
        if self.random.random() < 0.05:
            return self.random.choice((None, text([0] * DIMS), point(0)))
        return point(self.random.getrandbits(30))


@pytest.mark.parametrize("metric", OPERATORS)
def test_searches_agree_with_the_exact_plan(connect: Connect, metric: str) -> None:
    conn = prefer_index(connect())
    create(conn, 0)
    conn.execute(
        f"CREATE INDEX {INDEX} ON items USING fannroute (v vector_{metric}_ops, labels)"
        " WITH (engines = 'all')"
    )
    clients = [Client(connect(), number, metric) for number in range(CLIENTS)]
    chance = seeded(metric)

    def maintain() -> None:
        conn.execute(chance.choice(MAINTENANCE))
        conn.execute("SELECT pg_sleep(%s)", [chance.uniform(0, 0.2)])

    with repeating(maintain), ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda client: client.run(scaled(20, 2000)), clients))

    conn.execute(VERIFY)
    model = {row: labels for client in clients for row, labels in client.rows.items()}
    assert dict(conn.execute("SELECT id, labels FROM items").fetchall()) == model
    assert check_rows(conn, Search(operator=OPERATORS[metric])) == sorted(model)
    recalls = [recall for client in clients for recall in client.recalls]
    assert sum(recalls) / len(recalls) >= 0.95
