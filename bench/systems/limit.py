"""The limit: fetching the true answer's rows by ctid and sorting them by distance."""

from bench.data.truth import Truth
from bench.measure import Build, Contender
from bench.systems import wire
from bench.systems.client import WITHOUT_FANNROUTE, Client, Statement
from bench.systems.database import Database
from bench.systems.system import Options


class Limit:
    """What a query would cost if the search itself were free."""

    def __init__(self, database: Database, _options: Options):
        self.database = database
        self.builds: list[Build] = []
        rows = database.connection.execute("SELECT tidsend(ctid) FROM items ORDER BY id")
        self._tids: list[bytes] = [tid for (tid,) in rows]

    def contenders(self, truth: Truth) -> list[Contender]:
        client, queries = Client(self.database, truth.workload), len(truth.workload)
        tids = [
            wire.tid_array([self._tids[row] for row in truth.answer(query)])
            for query in range(queries)
        ]
        settings = {**WITHOUT_FANNROUTE, "enable_indexscan": "off"}
        sql = client.select(where="ctid = ANY ($2)")
        search = Statement(client, sql, settings, "Tid Scan", tids)
        return [Contender("limit", None, "", search, queries)]
