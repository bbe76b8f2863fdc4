"""langchain-postgres: PGVector, with its shared tables, and PGVectorStore, with a table each."""

import asyncio
from collections.abc import Iterator, Sequence

import pytest
from documents import DIMS, DOCUMENTS, Case, Document, K
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.vectorstores import VectorStore
from langchain_postgres import Column, PGEngine, PGVector, PGVectorStore
from server import Search, Server
from sqlalchemy import create_engine

# The stores want one, though every vector is given.
MODEL = FakeEmbeddings(size=DIMS)
COLLECTION = [d for d in DOCUMENTS if d.tenant != 0]

BOTH_STORES = {
    "none": Case(None, lambda d: True, narrows=False),
    "$in": Case({"lang": {"$in": ["de", "fr"]}}, lambda d: d.lang != "en"),
    "$ne": Case({"lang": {"$ne": "en"}}, lambda d: d.lang != "en", narrows=False),
    "$nin": Case({"lang": {"$nin": ["en"]}}, lambda d: d.lang != "en", narrows=False),
    "$like": Case({"lang": {"$like": "%r"}}, lambda d: d.lang == "fr", narrows=False),
    "$eq": Case({"lang": "de"}, lambda d: d.lang == "de"),
    "$or": Case(
        {"$or": [{"lang": "de"}, {"kind": "memo"}]}, lambda d: d.lang == "de" or d.kind == "memo"
    ),
}
PGVECTOR = BOTH_STORES | {
    "$gte": Case({"year": {"$gte": 2022}}, lambda d: d.year >= 2022, narrows=False),
}
PGVECTORSTORE = BOTH_STORES | {
    "$gte": Case({"year": {"$gte": 2022}}, lambda d: d.year >= 2022),
    "$between": Case({"year": {"$between": [2019, 2021]}}, lambda d: 2019 <= d.year <= 2021),
    "json key": Case({"kind": "memo"}, lambda d: d.kind == "memo"),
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
        PGVector(MODEL, connection=engine, collection_name=name, embedding_length=DIMS)
        for name in ("ours", "other")
    )
    add(ours, COLLECTION)
    add(other, [d for d in DOCUMENTS if d.tenant == 0])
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


@pytest.mark.parametrize("name", PGVECTOR)
def test_pgvector(server: Server, collection: PGVector, name: str) -> None:
    server.check(PGVECTOR[name], searcher(collection, PGVECTOR[name]), COLLECTION)


@pytest.mark.parametrize("name", PGVECTORSTORE)
def test_pgvectorstore(server: Server, table: PGVectorStore, name: str) -> None:
    server.check(PGVECTORSTORE[name], searcher(table, PGVECTORSTORE[name]))
