"""A server that logs every plan, so that a test sees how an unmodified client was served."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean

from documents import DOCUMENTS, QUERIES, Case, Document, recall
from sqlalchemy import URL

from cluster import PORT, SUPERUSER, Cluster, Settings
from vectors import Plan, our_nodes

MANUAL = Path(__file__).parents[2] / "docs" / "frameworks.md"

SETTINGS: Settings = {
    "fsync": False,
    "autovacuum": False,
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": 0,
    "auto_explain.log_analyze": True,
    "auto_explain.log_format": "json",
    "auto_explain.log_parameter_max_length": 0,
}

# Takes the query vector, and returns the ids found.
Search = Callable[[list[float]], Sequence[int]]


class Server(Cluster):
    def url(self, driver: str) -> str:
        """For SQLAlchemy, and the frameworks that are built on it."""
        socket = {"host": str(self.directory), "port": str(PORT)}
        return str(URL.create(f"postgresql+{driver}", SUPERUSER, database="postgres", query=socket))

    def execute(self, statements: str) -> None:
        with self.connect() as conn:
            conn.execute(statements)

    def create_index(self, name: str) -> None:
        """Run the manual's own statement for this index."""
        self.execute(manual(rf"CREATE INDEX {name} .*?;"))
        self.execute("VACUUM ANALYZE")

    def check(self, case: Case, search: Search, among: Sequence[Document] = DOCUMENTS) -> None:
        """Assert that our scan serves the search, with a full answer near the exact one."""
        passing = [each for each in among if case.passes(each)]
        start = len(self.log())
        recalls = [recall(search(query), query, passing) for query in QUERIES]
        log = self.log()[start:]
        print(log[-5000:])
        scans = [node for plan in _plans(log) for node in our_nodes(plan)]

        assert len(scans) == len(QUERIES), "our scan did not serve every search"
        assert {scan["Matching Rows"] < len(among) for scan in scans} == {case.narrows}
        assert mean(recalls) >= 0.9


def manual(pattern: str) -> str:
    """The only passage of the manual that matches."""
    (passage,) = re.findall(pattern, MANUAL.read_text(), re.DOTALL)
    return passage


def _plans(log: str) -> list[Plan]:
    starts = [found.end() for found in re.finditer(r" plan:\s+", log)]
    return [json.JSONDecoder().raw_decode(log, start)[0]["Plan"] for start in starts]
