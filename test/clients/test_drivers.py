"""psycopg and asyncpg, with pgvector-python's types."""

import asyncio
import json
import re
from collections.abc import Iterator
from datetime import date

import asyncpg
import numpy as np
import pgvector.asyncpg
import pgvector.psycopg
import pytest
from documents import DIMS, DOCUMENTS, Case, K
from server import Server

from cluster import PORT, SUPERUSER, Connection

DAY = date(2022, 12, 31)

# A filter is a condition and its parameters.
CASES = {
    "none": Case(("true",), lambda d: True, narrows=False),
    "tenant": Case(("tenant = %s", 2), lambda d: d.tenant == 2),
    "any": Case(("lang = ANY (%s)", ["de", "fr"]), lambda d: d.lang != "en"),
    "range": Case(("published > %s", DAY), lambda d: d.published > DAY),
    "label and range": Case(
        ("lang = %s AND published > %s", "de", DAY), lambda d: d.lang == "de" and d.published > DAY
    ),
    "array": Case(("tags @> %s", ["law"]), lambda d: "law" in d.tags),
    "json": Case(("meta @> %s", json.dumps({"kind": "memo"})), lambda d: d.kind == "memo"),
    "like": Case(("lang LIKE %s", "%r"), lambda d: d.lang == "fr", narrows=False),
}
SELECT = "SELECT id FROM documents WHERE {} ORDER BY embedding <=> %s LIMIT %s"


@pytest.fixture(scope="module")
def conn(server: Server) -> Iterator[Connection]:
    with server.connect() as conn:
        pgvector.psycopg.register_vector(conn)
        conn.execute(f"""CREATE TABLE documents (id bigint PRIMARY KEY, tenant bigint, lang text,
            published date, tags text[], meta jsonb, embedding vector({DIMS}))""")
        with conn.cursor().copy("COPY documents FROM STDIN") as copy:
            for d in DOCUMENTS:
                meta, embedding = json.dumps(d.metadata), np.array(d.embedding)
                copy.write_row((d.id, d.tenant, d.lang, d.published, d.tags, meta, embedding))
        server.create_index("documents_search")
        yield conn


@pytest.mark.parametrize("name", CASES)
def test_psycopg(server: Server, conn: Connection, name: str) -> None:
    where, *values = CASES[name].filter

    def search(query: list[float]) -> list[int]:
        return [n for (n,) in conn.execute(SELECT.format(where), [*values, np.array(query), K])]

    server.check(CASES[name], search)


@pytest.mark.usefixtures("conn")
@pytest.mark.parametrize("name", CASES)
def test_asyncpg(server: Server, name: str) -> None:
    where, *values = CASES[name].filter
    numbers = iter(range(1, 10))
    select = re.sub("%s", lambda _: f"${next(numbers)}", SELECT.format(where))

    with asyncio.Runner() as runner:
        conn = runner.run(asyncpg.connect(host=str(server.directory), port=PORT, user=SUPERUSER))
        runner.run(pgvector.asyncpg.register_vector(conn))

        def search(query: list[float]) -> list[int]:
            return [row["id"] for row in runner.run(conn.fetch(select, *values, query, K))]

        try:
            server.check(CASES[name], search)
        finally:
            runner.run(conn.close())
