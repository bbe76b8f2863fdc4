"""A random table `items` with an index of ours, and the writes that change it."""

import random
from collections.abc import Sequence
from typing import TypeVar

from cluster import Connection
from generator.columns import COLUMNS, TENANT, Column, Pool
from stress import seeded
from vectors import ENGINES, OPERATORS

T = TypeVar("T")

# The column's type and the index's, where {} stands for the dimensions.
VECTOR_TYPES = (
    ("vector({})", "vector({})"),
    ("halfvec({})", "halfvec({})"),
    ("vector({})", "halfvec({})"),
    ("vector", "vector({})"),
)
LAYOUTS = ("plain", "partitioned", "partial", "loaded later")
COLUMNS_PER_TABLE = 5
PARTIAL = "id % 10 <> 0"
# It stays in the row, and so drives the vector and the other long values out into TOAST.
PAD = "CASE WHEN n % 13 = 0 THEN repeat('x', 2100) END"

HOSTED = """
    DROP EXTENSION vector CASCADE;
    CREATE SCHEMA extensions;
    GRANT USAGE ON SCHEMA extensions TO public;
    CREATE EXTENSION vector SCHEMA extensions;
    CREATE EXTENSION fannroute;
    SET search_path = public, extensions"""
SIDE_TABLES = """
    CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
    CREATE TABLE tenants AS SELECT t AS tenant_id, 't' || t AS name, t % 5 AS region
        FROM generate_series(0, 39) t WHERE t % 11 <> 3;
    ALTER TABLE tenants ADD PRIMARY KEY (tenant_id), ADD UNIQUE (name);
    CREATE TABLE notes AS SELECT (random() ^ 2 * 9000)::int AS item FROM generate_series(1, 3000);
    CREATE INDEX ON notes (item)"""


def _in_turn(choices: Sequence[T], number: int) -> T:
    """Consecutive numbers go through all the choices before any comes again."""
    rounds, place = divmod(number, len(choices))
    return seeded(f"{rounds} {len(choices)}").sample(choices, len(choices))[place]


class Schema:
    """The nth table of this seed. It prints the statements that would make it again."""

    def __init__(self, conn: Connection, number: int):
        self.conn = conn
        self.chance: random.Random = seeded(f"schema {number}")
        self.dims = self.chance.choice([2, 8, 19, 40])
        self.metric = _in_turn(list(OPERATORS), number)
        stored, self.vector_type = (t.format(self.dims) for t in _in_turn(VECTOR_TYPES, number))
        self.vector = "v" if stored == self.vector_type else f"(v::{self.vector_type})"
        self.layout = _in_turn(LAYOUTS, number + number // len(LAYOUTS))
        self.engine = _in_turn(ENGINES, number)
        turns = range(number * COLUMNS_PER_TABLE, (number + 1) * COLUMNS_PER_TABLE)
        self.indexed = [TENANT, *dict.fromkeys(_in_turn(COLUMNS, turn) for turn in turns)]
        self.unindexed = self.chance.choice([c for c in COLUMNS if c not in self.indexed])
        self.columns = [*self.indexed, self.unindexed]
        self.reader = f"reader_{number}"
        self._rows = 0

        if self.chance.random() < 0.3:
            self._execute(HOSTED)
        # With intarray, PostgreSQL cannot choose an operator for smallint[].
        if self.chance.random() < 0.5 and all(c.type != "smallint[]" for c in self.columns):
            self._execute("CREATE EXTENSION intarray")
        self._execute(f"SELECT setseed({self.chance.random()}); {SIDE_TABLES}")
        self._create_table(stored)
        if self.layout == "loaded later":
            self._create_index()
        self._insert(self.chance.randint(3000, 5000))
        if self.layout != "loaded later":
            self._create_index()
        self._execute(f"""CREATE TABLE probes AS SELECT id AS probe, tenant AS wanted,
            CASE WHEN id > 1 THEN {self.vector} END AS point FROM items WHERE id <= 4; ANALYZE""")
        self.pools = {column: self._pool(column) for column in self.columns}
        points = conn.execute(f"SELECT {self._draw_vector()}::text FROM generate_series(1, 100) n")
        self.points: Pool = [point for (point,) in points]

    def change(self) -> None:
        """Leave dead rows, and new ones in the tail and in segments of their own."""
        column = self.chance.choice(self.columns)
        self._execute(f"DELETE FROM items WHERE {self._some_rows()}")
        self._execute(f"""UPDATE items SET {column.name} = {self._draw(column)}
            FROM generate_series(1, {self._rows}) n WHERE id = n AND {self._some_rows()}""")
        if self.chance.random() < 0.5:
            self._execute("VACUUM items")
        self._insert(self.chance.choice([30, 400, 1500]))

    def _execute(self, statement: str) -> None:
        print(f"{' '.join(statement.split())};")
        self.conn.execute(statement)

    def _some_rows(self) -> str:
        # An id's remainder by 12 is its cluster.
        return f"id % {self.chance.choice([7, 12, 50])} = {self.chance.randrange(7)}"

    def _create_table(self, vector_type: str) -> None:
        columns = ", ".join(f"{column.name} {column.type}" for column in self.columns)
        create = f"CREATE TABLE items (id int, {columns}, v {vector_type}, pad text STORAGE PLAIN)"
        unvacuumed = "WITH (autovacuum_enabled = off)"
        if self.layout == "partitioned":
            self._execute(f"{create} PARTITION BY LIST (tenant)")
            for n, bound in enumerate(["FOR VALUES IN (0, 2)", "FOR VALUES IN (-1)", "DEFAULT"]):
                self._execute(f"CREATE TABLE part_{n} PARTITION OF items {bound} {unvacuumed}")
        else:
            self._execute(f"{create} {unvacuumed}")
        self._execute(f"""
            CREATE ROLE {self.reader};
            GRANT ALL ON SCHEMA public TO public;
            GRANT ALL ON ALL TABLES IN SCHEMA public TO public;
            ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO public;
            ALTER TABLE items ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own ON items USING (tenant = current_setting('app.tenant')::int)""")

    def _create_index(self) -> None:
        operators = f"{self.vector_type.partition('(')[0]}_{self.metric}_ops"
        keys = ", ".join(c.key for c in self.chance.sample(self.indexed, len(self.indexed)))
        where = f"WHERE {PARTIAL}" if self.layout == "partial" else ""
        engines = ",".join(dict.fromkeys(["ivf", self.engine]))
        self._execute(f"""CREATE INDEX ON items USING fannroute ({self.vector} {operators}, {keys})
            WITH (engines = '{engines}') {where}""")
        if self.chance.random() < 0.3:
            # A rival whose answers are short.
            self._execute(f"CREATE INDEX ON items USING ivfflat ({self.vector} {operators})")

    def _draw(self, column: Column) -> str:
        return f"(CASE WHEN random() < 0.96 THEN {column.draw} END)::{column.type}"

    def _draw_vector(self) -> str:
        """In twelve clusters. Some are NULL, some zero, and some at their cluster's very centre."""
        coordinate = """CASE WHEN n % 53 = 0 THEN 0 ELSE sin((1 + n % 12) * i * 12.9)
            + CASE WHEN n % 17 = 0 THEN 0 ELSE random_normal(0, 0.7) END END"""
        array = f"ARRAY(SELECT {coordinate} FROM generate_series(1, {self.dims}) i)"
        return f"(CASE WHEN n % 47 <> 0 THEN {array} END)::vector"

    def _insert(self, rows: int) -> None:
        values = ", ".join([*map(self._draw, self.columns), self._draw_vector(), PAD])
        ids = f"generate_series({self._rows + 1}, {self._rows + rows})"
        self._execute(f"INSERT INTO items SELECT n, {values} FROM {ids} n")
        self._rows += rows

    def _pool(self, column: Column) -> Pool:
        drawn = f"SELECT {self._draw(column)} AS {column.name} FROM generate_series(1, 6000, 100) n"
        query = f"SELECT ({column.key})::text FROM ({drawn} OFFSET 0) AS drawn"
        return [value for (value,) in self.conn.execute(query)]
