"""Tables whose indexes have, between them, every kind of page and section.

No row needs its transaction or a TOAST table, so their files can be put back at any time, or in
another cluster.
"""

from dataclasses import dataclass

from cluster import Connection
from stress import insert_sql, statistic
from vectors import OPERATORS, Search, create, load, point

# The id of a row for which insert_sql() makes more than a page.
LONG_ROW = 251 * 100
# Any more are copies, so that the files compress well.
DISTINCT_ROWS = 500


@dataclass(frozen=True)
class Specimen:
    table: str
    rows: int
    dims: int
    metric: str
    engines: str

    @property
    def index(self) -> str:
        return f"{self.table}_index"

    @property
    def search(self) -> Search:
        query = f"'{point(-1, self.dims)}'"
        return Search(table=self.table, query=query, operator=OPERATORS[self.metric])

    def create(self, conn: Connection, *, empty: bool = False) -> None:
        create(conn, 0 if empty else DISTINCT_ROWS, table=self.table, dims=self.dims)
        conn.execute(f"""
            ALTER TABLE {self.table} DROP CONSTRAINT {self.table}_pkey,
                ALTER labels SET STORAGE PLAIN, ALTER v SET STORAGE PLAIN;
            INSERT INTO {self.table} SELECT id + copy, cluster, labels, v FROM {self.table},
                generate_series({DISTINCT_ROWS}, {self.rows - 1}, {DISTINCT_ROWS}) AS copy;
            CREATE INDEX {self.index} ON {self.table}
                USING fannroute (v vector_{self.metric}_ops, labels, cluster)
                WITH (engines = '{self.engines}')""")

    def fill(self, conn: Connection) -> None:
        """A built segment with dead marks, a sealed one, a tail, and rows that await VACUUM."""
        self.create(conn)
        conn.execute(f"DELETE FROM {self.table} WHERE id % 31 = 0")
        conn.execute(f"VACUUM {self.table}")
        first = self.rows + 1
        while statistic(conn, "segments", self.index) < 2:
            load(conn, 50, first=first, table=self.table, dims=self.dims)
            first += 50
        conn.execute(self.insert_sql(LONG_ROW - 60, 120))
        conn.execute(f"DELETE FROM {self.table} WHERE id % 37 = 0")
        conn.execute(f"VACUUM (FREEZE, INDEX_CLEANUP off) {self.table}")

    def insert_sql(self, first: int, count: int) -> str:
        return insert_sql(first, count, self.table, self.dims)


SPECIMENS = (
    Specimen("few", rows=1000, dims=20, metric="cosine", engines="all"),
    # Large enough for ivf to keep a list per label.
    Specimen("many", rows=10_000, dims=4, metric="l2", engines="ivf"),
)
