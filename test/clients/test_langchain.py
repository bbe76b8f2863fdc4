"""langchain-postgres: PGVector, with its shared tables, and PGVectorStore, with a table each."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pytest
from documents import DIMS, DOCUMENTS, Case, Document, K
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.vectorstores import VectorStore
from langchain_postgres import Column, PGEngine, PGVector, PGVectorStore
from server import Search, Server, manual
from sqlalchemy import create_engine

# The stores want one, though every vector is given.
MODEL = FakeEmbeddings(size=DIMS)
COLLECTION = [d for d in DOCUMENTS if d.tenant != 0]

# For PGVectorStore, `lang` and `year` are columns, and the rest is JSON.
CASES = {
    "none": Case(None, lambda d: True, narrows=False),
    "$eq": Case({"lang": "de"}, lambda d: d.lang == "de"),
    "$in": Case({"lang": {"$in": ["de", "fr"]}}, lambda d: d.lang != "en"),
    "$gte": Case({"year": {"$gte": 2022}}, lambda d: d.year >= 2022),
    "$between": Case({"year": {"$between": [2019, 2021]}}, lambda d: 2019 <= d.year <= 2021),
    "$and": Case({"lang": "de", "kind": "memo"}, lambda d: d.lang == "de" and d.kind == "memo"),
    "$or": Case(
        {"$or": [{"lang": "de"}, {"kind": "memo"}]}, lambda d: d.lang == "de" or d.kind == "memo"
    ),
    "$eq in json": Case({"kind": "memo"}, lambda d: d.kind == "memo"),
    "$in in json": Case({"kind": {"$in": ["memo", "report"]}}, lambda d: d.kind != "article"),
    "$lt in json": Case({"pages": {"$lt": 20}}, lambda d: d.metadata.get("pages", 99) < 20),
    "$gt of text in json": Case({"kind": {"$gt": "n"}}, lambda d: d.kind > "n", narrows=False),
    "$exists": Case({"pages": {"$exists": True}}, lambda d: d.kind == "report"),
    "not $exists": Case({"pages": {"$exists": False}}, lambda d: d.kind != "report", narrows=False),
    "$ne": Case({"lang": {"$ne": "en"}}, lambda d: d.lang != "en", narrows=False),
    "$nin": Case({"lang": {"$nin": ["en"]}}, lambda d: d.lang != "en", narrows=False),
    "$not": Case({"$not": [{"lang": "en"}]}, lambda d: d.lang != "en", narrows=False),
    "$like": Case({"lang": {"$like": "%r"}}, lambda d: d.lang == "fr", narrows=False),
}


def add(store: PGVector | PGVectorStore, documents: Sequence[Document]) -> None:
    store.add_embeddings(
        texts=[str(d.id) for d in documents],
        embeddings=[d.embedding for d in documents],
        metadatas=[d.metadata for d in documents],
    )


def searcher(store: VectorStore, case: Case) -> Search:
    def search(query: list[float]) -> list[int]:
        found = store.similarity_search_by_vector(query, k=K, filter=case.filter)
        return [int(document.page_content) for document in found]

    return search


@pytest.fixture(scope="module")
def collection(server: Server) -> Iterator[PGVector]:
    engine = create_engine(server.url("psycopg"))
    ours, other = (
        PGVector(MODEL, connection=engine, collection_name=name) for name in ("ours", "other")
    )
    add(ours, COLLECTION)
    add(other, [d for d in DOCUMENTS if d.tenant == 0])
    server.execute(manual("ALTER TABLE .*?;").replace("384", str(DIMS)))
    server.create_index("langchain_search")
    yield ours
    engine.dispose()


@pytest.fixture(scope="module")
def table(server: Server) -> Iterator[PGVectorStore]:
    engine = PGEngine.from_connection_string(server.url("asyncpg"))
    columns = [Column("lang", "text"), Column("year", "int")]
    engine.init_vectorstore_table("articles", DIMS, metadata_columns=columns)
    store = PGVectorStore.create_sync(engine, MODEL, "articles", metadata_columns=["lang", "year"])
    add(store, DOCUMENTS)
    server.create_index("articles_search")
    yield store
    asyncio.run(engine.close())


@pytest.mark.parametrize("name", CASES)
def test_pgvector(server: Server, collection: PGVector, name: str) -> None:
    server.check(CASES[name], searcher(collection, CASES[name]), COLLECTION)


@pytest.mark.parametrize("name", CASES)
def test_pgvectorstore(server: Server, table: PGVectorStore, name: str) -> None:
    # Here $exists is IS NOT NULL.
    case = replace(CASES[name], narrows=False) if name == "$exists" else CASES[name]
    server.check(case, searcher(table, case))
